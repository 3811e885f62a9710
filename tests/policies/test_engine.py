"""The pack under the real engine, against programs that use none of our components."""

import json
import re
from datetime import date

import pytest

from greenflag.resources.tokens import POOL_TYPE
from tests.support.policies import raw_stack
from tests.support.rehearsal import PACK, our_stack

pytestmark = pytest.mark.slow

PRELUDE = """
import pulumi
import pulumi_gcp as gcp

def pool(name, most, after=None):
    return gcp.container.NodePool(
        name,
        cluster="ci",
        location="us-central1-b",
        autoscaling={"total_max_node_count": most},
        upgrade_settings={"max_surge": 0, "max_unavailable": 1},
        node_config={"machine_type": "a4-highgpu-8g"},
        opts=pulumi.ResourceOptions(depends_on=after),
    )

def plain(name, **props):
    return pulumi.CustomResource("gcp:storage/bucket:Bucket", name, props)
"""
LIMITS = {"greenflag:limits": {"gpus": {"B200": "16"}}}


def pools_in(stack):
    return sorted(thing.address.rpartition("/")[2] for thing in stack.world.of_type(POOL_TYPE))


def test_a_preview_refuses_unknown_counts_and_plain_secrets_but_no_other_unknown(tmp_path):
    source = """
later = plain("first").id
plain("ordinary", location=later)
plain("sealed", labels={"a": [pulumi.Output.secret("ghp_" + "a" * 36)]})
plain("leaky", labels={"a": ["ghp_" + "b" * 36]})
pool("fine", 2)
pool("unsized", later.apply(len))
"""
    outcome = raw_stack(tmp_path, PRELUDE + source, LIMITS).preview(pack=PACK)
    quota, secret = sorted(outcome.errors)
    assert not outcome.ok
    assert "unsized: Its GPUs cannot be counted: autoscaling.totalMaxNodeCount is unknown" in quota
    assert "leaky: labels.a.0 holds a GitHub token" in secret
    assert "bbbb" not in secret
    assert not outcome.warnings


def test_without_a_preview_an_oversized_pool_is_refused_before_it_is_created(tmp_path):
    stack = raw_stack(
        tmp_path, PRELUDE + 'pool("big", plain("first").id.apply(lambda _: 3))', LIMITS
    )
    outcome = stack.up("--skip-preview", pack=PACK)
    assert "big: 24 b200 GPUs at peak, over the limit of 16" in outcome.errors[0]
    assert pools_in(stack) == []


def test_unchanged_pools_count_when_another_is_added_until_a_waiver_covers_it(tmp_path):
    source = """
old = [pool("a", 1), pool("b", 1)]
if pulumi.Config().get("more"):
    pool("c", 1, old)
"""
    stack = raw_stack(tmp_path, PRELUDE + source, LIMITS)
    stack.up("--skip-preview", pack=PACK).check()

    stack.configure({**LIMITS, "example:more": "yes"})
    assert "c: 24 b200 GPUs" in stack.up("--skip-preview", pack=PACK).errors[0]
    assert pools_in(stack) == ["a", "b"]

    until = date(2999, 1, 1)  # Unquoted in the file, as people write it.
    waiver = {"rule": "gpu-quota", "resource": "c", "reason": "A trial.", "until": until}
    stack.configure({**LIMITS, "example:more": "yes", "greenflag:waivers": [waiver]})
    stack.up("--skip-preview", pack=PACK).check()
    assert pools_in(stack) == ["a", "b", "c"]


def test_the_pack_config_tightens_limits_and_turns_on_the_live_comparison(tmp_path, httpserver):
    httpserver.expect_request(re.compile(".*/quotaInfos")).respond_with_json({})
    source = """
pool("gpus", 2)
pod = {"containers": [{"name": "a", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}
pod["nodeSelector"] = {"cloud.google.com/gke-accelerator": "nvidia-l4"}
pulumi.CustomResource("kubernetes:core/v1:Pod", "stray", {"spec": pod})
"""
    google = {"gcp:project": "acme-ci", "gcp:cloudQuotasCustomEndpoint": httpserver.url_for("/v1/")}
    stack = raw_stack(tmp_path, PRELUDE + source, LIMITS | google, {"gcp:accessToken": "made-up"})
    config = {
        "gpu-quota": {"gpus": {"b200": 8}},
        "monthly-cost": {"monthlyUsd": 1000},
        "gpu-quota-live": "mandatory",
    }
    (tmp_path / "pack.json").write_text(json.dumps(config))

    errors = stack.preview("--policy-pack-config", str(tmp_path / "pack.json"), pack=PACK).errors
    by_rule = {error.split()[1].rstrip(":"): error for error in errors}
    assert len(errors) == 4
    assert "16 b200 GPUs at peak, over the limit of 8" in by_rule["gpu-quota"]
    assert "over the ceiling of $1,000" in by_rule["monthly-cost"]
    assert "stray: 1 l4 GPU at peak, with no limit" in by_rule["gpu-quota-pods"]
    assert "acme-ci has a quota of 0" in by_rule["gpu-quota-live"]


def test_without_the_pack_the_program_refuses_an_over_limit_stack_and_creates_nothing(tmp_path):
    stack = our_stack(tmp_path, "prod")
    stack.run("config", "set", "--path", "greenflag:pools.b200.maxNodes", "3").check()
    outcome = stack.up("--skip-preview")
    assert "24 b200 GPUs at peak, over the limit of 16" in outcome.errors[0]
    assert stack.world.things == {}
