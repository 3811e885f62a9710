import pytest

from greenflag.contract import environment
from greenflag.contract.environment import Pod


@pytest.fixture
def pod():
    return Pod("pod-1", "node-7", 8.0, 4096, 2, "b200", "", "gke", "gpu", 25)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A node's cache, whose reset marker is the file `reset` beside it."""
    monkeypatch.setattr(environment, "RESET", tmp_path / "reset")
    (tmp_path / "cache/stores").mkdir(parents=True)
    return tmp_path / "cache"
