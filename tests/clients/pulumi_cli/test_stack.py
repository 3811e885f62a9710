"""Finding the Pulumi CLI."""

import pytest

from greenflag.clients.pulumi_cli.stack import find_pulumi
from greenflag.errors import UserError


def test_only_the_path_decides_which_cli_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="not on the PATH"):
        find_pulumi()
    (tmp_path / "pulumi").touch(0o755)
    assert find_pulumi() == str(tmp_path / "pulumi")
