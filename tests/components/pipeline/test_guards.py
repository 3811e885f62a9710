from types import SimpleNamespace

import pulumi
import pulumi_gcp as gcp
import pytest

from greenflag.clients.pulumi_cli.invocation import Invocation
from greenflag.components import Pipeline, PipelineArgs, require_policy_pack
from greenflag.components.pipeline.guards import PIPELINE_TYPE, declaring_pipeline
from tests.support.google_mocks import run_alone
from tests.support.stacks import stack_settings


@pytest.mark.parametrize(
    ("limit", "key"), [({"gpus": {"b200": 8}}, "gpus"), ({"monthly_usd": 1}, "monthlyUsd")]
)
def test_settings_that_were_changed_in_code_are_held_to_their_limits(limit, key):
    settings = stack_settings()
    changed = settings.model_copy(update={"limits": settings.limits.model_copy(update=limit)})
    with pytest.raises(pulumi.RunError, match=f"greenflag:limits.{key}"):
        Pipeline("pipeline", PipelineArgs(changed, secrets=None, github=None))


@pytest.mark.parametrize("parent", ["none", "pipeline", "cluster", "provider"])
def test_an_update_with_no_pack_refuses_the_programs_own_pool_under_any_parent(parent, monkeypatch):
    update = SimpleNamespace(is_update=True, policy_packs=())
    monkeypatch.setattr(Invocation, "current", lambda: update)

    def program():
        require_policy_pack()
        parents = {"none": None, "provider": gcp.Provider("theirs")}
        with declaring_pipeline():
            parents["pipeline"] = pulumi.ComponentResource(PIPELINE_TYPE, "pipeline")
            child = pulumi.ResourceOptions(parent=parents["pipeline"])
            parents["cluster"] = gcp.container.Cluster("cluster", opts=child)
        options = pulumi.ResourceOptions(parent=parents[parent])
        gcp.container.NodePool("extra", cluster="cluster", opts=options)

    with pytest.raises(pulumi.RunError, match="extra is no part of the pipeline"):
        run_alone(program)
