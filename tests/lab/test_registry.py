"""The registry's front must be as strict as the real one, or the scenarios would prove nothing."""

import pytest
import requests

from lab.process import LabError
from tests.support.docker import *  # noqa: F403

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture(scope="module")
def images(docker, registry):
    docker.login(registry)
    for name in ("one", "two"):
        dockerfile = f"FROM scratch\nCOPY <<E /name\n{name}\nE\n"
        docker("build", "--provenance=false", "--tag", name, "-", input=dockerfile)
    return "one", "two"


def push(docker, image, address):
    docker("tag", image, address)
    docker("push", address)


def test_a_release_tag_cannot_move_and_a_candidate_tag_can(docker, registry, images):
    one, two = images
    release = f"{registry.address}/acme/gf-lab-x-releases/x:1"
    for image in images:
        push(docker, image, f"{registry.address}/acme/gf-lab-x-candidates/x:1")
    push(docker, one, release)
    push(docker, one, release)
    with pytest.raises(LabError, match="400 Bad Request"):
        push(docker, two, release)


def test_a_wrong_password_is_refused(docker, registry):
    with pytest.raises(LabError, match="unauthorized"):
        docker("login", "--username", "ci", "--password-stdin", registry.address, input="wrong")


def test_an_injected_fault_ends_after_its_count(registry):
    registry.fail(429, times=2, pattern="GET /v2/$")
    statuses = [requests.get(f"{registry.url}/v2/", timeout=10).status_code for _ in range(3)]
    assert statuses == [429, 429, 401]
