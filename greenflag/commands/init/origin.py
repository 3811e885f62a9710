"""A requirement that installs this same greenflag, which is on no package index."""

import json
from importlib.metadata import Distribution


def requirement(installed: Distribution) -> str:
    """Installers record where a package came from, without any password (PEP 610)."""
    record = installed.read_text("direct_url.json")
    if record is None:
        # It was installed by name, so the user's own index or wheel folder has it.
        return f"{installed.name}=={installed.version}"
    origin = json.loads(record)
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"{installed.name} @ {url}"
