"""A pipeline's rehearsal starts with what its settings refer to, and no more."""

import pytest

from greenflag.commands.rehearsal.fake_cloud import FakeCloud
from greenflag.commands.rehearsal.fake_providers.base import ResourceRequest
from greenflag.commands.rehearsal.fake_providers.docker import FakeDockerProvider
from greenflag.commands.rehearsal.prerequisites import add_existing_registry, github_for
from greenflag.errors import UserError
from greenflag.stack.validation.preflight import inspect
from tests.support.stack_ci import CI
from tests.support.stacks import stack_settings

HOST = "us-central1-docker.pkg.dev"
CHECK = {"runner": "l4", "model": "Qwen/Qwen3-0.6B"}
NIGHTLY = {"runner": "l4", "model": "Qwen/Qwen3-4B", "nightly": True}


def push(settings, image, folder):
    fake_cloud = FakeCloud()
    add_existing_registry(settings, fake_cloud)
    inputs = {"imageName": image, "build": {}}
    FakeDockerProvider(fake_cloud, folder).create(
        ResourceRequest("urn:pulumi:s::p::docker:index/image:Image::i", inputs, {})
    )
    return fake_cloud


@pytest.mark.parametrize("path", ["shop/serving", "shop/serving/team", "a.com/shop/serving"])
def test_an_existing_artifact_registry_takes_images_and_no_other_does(path, tmp_path):
    registry = {"url": f"{HOST}/{path}", "username": "_json_key_base64"}
    settings = stack_settings("namespace", registry=registry)
    image = f"{HOST}/{path}/{settings.names.support_repository}/dind"
    assert image in push(settings, image, tmp_path)
    with pytest.raises(UserError, match="does not exist"):
        push(settings, image.replace("/serving", "/other"), tmp_path)


def test_the_stacks_own_repositories_are_not_taken_for_granted(tmp_path):
    settings = stack_settings("dev")
    with pytest.raises(UserError, match="does not exist"):
        push(settings, f"{settings.registry_url}/gf-dev-support/dind", tmp_path)


def engine(branch, *checks):
    fork = {"repository": "fork", "preset": "sglang", "releaseBranch": branch}
    return fork | {"checks": [CHECK, *checks]}


def refused_keys(**overrides):
    """The keys that the program's GitHub preflight refuses in a rehearsal."""
    settings = stack_settings("dev", **overrides)
    github = github_for(settings, FakeCloud())
    return [each.key for each in inspect(settings, github.answer).problems]


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize(
    ("a", "b", "refused"),
    [
        (engine("main", NIGHTLY), engine("release/1.x"), []),
        (engine("main"), engine("release/1.x", NIGHTLY), []),
        (
            engine("main", NIGHTLY),
            engine("release/1.x", NIGHTLY),
            ["greenflag:engines.b.releaseBranch"],
        ),
    ],
)
def test_the_order_of_a_forks_engines_changes_nothing(a, b, refused, order):
    engines = {"a": a, "b": b}
    assert refused_keys(engines={name: engines[name] for name in order}) == refused


def test_the_stacks_own_repository_can_have_any_default_branch():
    assert refused_keys(ci=CI | {"branch": "trunk"}) == []
