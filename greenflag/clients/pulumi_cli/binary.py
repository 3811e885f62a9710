"""Where the Pulumi CLI is."""

import shutil
import sys
from pathlib import Path

from greenflag.errors import UserError


def find_pulumi() -> str:
    """The pinned CLI that `make` put beside this environment, or else the one on the PATH."""
    pinned = Path(sys.prefix).parent / ".tools/bin"
    if found := shutil.which("pulumi", path=pinned) or shutil.which("pulumi"):
        return found
    raise UserError("The Pulumi CLI is not on the PATH. See https://www.pulumi.com/docs/install/")
