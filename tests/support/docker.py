"""A real Docker daemon and registry for one test module, which must be marked `lab`.

Import the fixtures that you use, with those that they need: `from tests.support.docker import *`.
While `box` lives, the test's thread is on a private network, so 127.0.0.1 is the same place for the
test, its subprocesses and the daemon, and nothing else can be reached.
"""

import pytest
from pytest_httpserver import HTTPServer

import lab.registry
from lab.debian import root_archive
from lab.docker import BASE_PACKAGES, start_docker
from lab.sandbox import daemons_root, private_network, sandbox

__all__ = ["base_image", "base_packages", "box", "docker", "httpserver", "registry"]


@pytest.fixture(scope="module")
def base_packages():
    """Override it to put more Debian packages in `base_image`."""
    return ()


@pytest.fixture(scope="module")
def box(base_packages):
    # Both need the package mirror, which the private network cannot reach.
    daemons_root()
    root_archive(*BASE_PACKAGES, *base_packages)
    with private_network(), sandbox() as started:
        yield started


@pytest.fixture(scope="module")
def docker(box):
    """A Docker daemon. Call it to run a command. A subprocess's `docker` reaches it too."""
    daemon = start_docker(box)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in daemon.env.items():
            patch.setenv(name, value)
        yield daemon


@pytest.fixture(scope="module")
def registry(box):
    with lab.registry.registry(box) as started:
        yield started


@pytest.fixture(scope="module")
def base_image(docker, base_packages):
    return docker.base_image("lab-base:latest", *base_packages)


@pytest.fixture
def httpserver(box):
    """Replaces pytest-httpserver's fixture, which listens on the machine's network."""
    with HTTPServer("127.0.0.1") as server:
        yield server
