import pytest

from greenflag.contract.plan import Plan
from greenflag.contract.registry import ArtifactRegistry, ExternalRegistry, registry_of
from greenflag.stack.workflows.planning import plan_of
from tests.support.stacks import stack_settings

EXTERNAL = {"url": "registry.example.com:5000/acme/images", "username": "ci"}


@pytest.mark.parametrize(
    ("stack", "changes", "kind", "host", "username"),
    [
        ("prod", {}, ArtifactRegistry, "us-central1-docker.pkg.dev", "oauth2accesstoken"),
        ("namespace", {"registry": EXTERNAL}, ExternalRegistry, "registry.example.com:5000", "ci"),
    ],
)
def test_a_job_sees_the_same_registry_as_the_stack(stack, changes, kind, host, username):
    settings = stack_settings(stack, **changes)
    registry = registry_of(settings)
    assert (type(registry), registry.host, registry.username) == (kind, host, username)
    assert ArtifactRegistry.owns(registry.host) == (kind is ArtifactRegistry)
    for engine in settings.engines:
        assert Plan.model_validate_json(plan_of(settings, engine).to_text()).registry == registry
