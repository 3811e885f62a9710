"""The doctor's look at Docker, on a real client and a daemon with the containerd image store."""

import pytest
from packaging.version import Version

from greenflag.commands.doctor import docker as doctor
from tests.support.docker import *  # noqa: F403

pytestmark = pytest.mark.lab


@pytest.fixture
def host(docker, monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "DEFAULT_SOCKETS", (str(tmp_path / "absent.sock"),))
    return docker.env["DOCKER_HOST"]


@pytest.mark.parametrize(("fixed_in", "level"), [("999", "problem"), ("1", "ok")])
def test_the_store_and_version_of_a_real_daemon_are_read(host, monkeypatch, fixed_in, level):
    monkeypatch.setattr(doctor, "CONTAINERD_STORE_FIXED", Version(fixed_in))
    diagnosis = doctor.check_docker({"docker:host": host})
    assert diagnosis.level == level
    assert ("containerd image store" in diagnosis.message) == (level == "problem")


def test_a_real_context_gives_the_line_to_export(docker, host, monkeypatch):
    assert "does not answer" in doctor.check_docker({"docker:host": f"{host}.absent"}).message
    docker("context", "create", "elsewhere", f"--docker=host={host}")
    monkeypatch.setenv("DOCKER_CONFIG", docker.env["DOCKER_CONFIG"])
    monkeypatch.setenv("DOCKER_CONTEXT", "elsewhere")
    assert doctor.check_docker({}).message.endswith(f"Run: export DOCKER_HOST={host}")
