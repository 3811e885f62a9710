import pytest

from greenflag.contract import environment
from greenflag.contract.environment import Pod


@pytest.fixture
def pod():
    return Pod(
        name="pod-1",
        node="node-7",
        cpus=8.0,
        memory_mib=4096,
        gpus=2,
        gpu="b200",
        sharing=None,
        device_plugin="gke",
        store="gpu",
        keep_free_percent=25,
    )


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A node's cache, whose reset marker is the file `reset` beside it."""
    monkeypatch.setattr(environment, "RESET", tmp_path / "reset")
    (tmp_path / "cache/stores").mkdir(parents=True)
    return tmp_path / "cache"
