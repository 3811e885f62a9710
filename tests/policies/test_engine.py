"""The pack under the real engine, against programs that use none of our components."""

import json
import re
from datetime import date

import pytest

from greenflag.audit.tokens import POOL_TYPE
from greenflag.commands.rehearsal.fake_cloud import FakeResource
from tests.support.policies import pool, raw_stack
from tests.support.rehearsal import PACK, our_stack
from tests.support.stacks import stack_config

pytestmark = pytest.mark.slow

PRELUDE = """
import pulumi
import pulumi_gcp as gcp

def pool(name, max_nodes, after=None):
    return gcp.container.NodePool(
        name,
        cluster="ci",
        location="us-central1-b",
        autoscaling={"total_max_node_count": max_nodes},
        upgrade_settings={"max_surge": 0, "max_unavailable": 1},
        node_config={"machine_type": "a4-highgpu-8g"},
        opts=pulumi.ResourceOptions(depends_on=after),
    )

def plain(name, **props):
    return pulumi.CustomResource("gcp:storage/bucket:Bucket", name, props)
"""
LIMITS = {"greenflag:limits": {"gpus": {"B200": "16"}}}


def pools_in(stack):
    return sorted(each.address.rpartition("/")[2] for each in stack.fake_cloud.of_type(POOL_TYPE))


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
    waiver["maxGpus"] = 8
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
        "monthly-costs": {"enforcementLevel": "mandatory", "monthlyUsd": 1},
    }
    (tmp_path / "pack.json").write_text(json.dumps(config))

    errors = stack.preview("--policy-pack-config", str(tmp_path / "pack.json"), pack=PACK).errors
    (misspelt,) = (error for error in errors if "which is no rule" in error)
    assert "Did you mean monthly-cost?" in misspelt
    by_rule = {error.split()[1].rstrip(":"): error for error in errors if error != misspelt}
    assert len(errors) == 6
    assert "stray $409" in by_rule["monthly-cost-pods"]
    assert "16 b200 GPUs at peak, over the limit of 8" in by_rule["gpu-quota"]
    assert "over the ceiling of $1,000" in by_rule["monthly-cost"]
    assert "stray: 1 l4 GPU at peak, with no limit" in by_rule["gpu-quota-pods"]
    assert "acme-ci has a quota of 0" in by_rule["gpu-quota-live"]


def test_without_the_pack_the_program_refuses_an_over_limit_stack_and_creates_nothing(tmp_path):
    stack = our_stack(tmp_path, "prod")
    stack.run("config", "set", "--path", "greenflag:pools.b200.maxNodes", "3").check()
    outcome = stack.up("--skip-preview")
    assert "24 b200 GPUs at peak, over the limit of 16" in outcome.errors[0]
    assert stack.fake_cloud.resources == {}


def test_a_partial_update_or_one_with_no_preview_counts_what_the_state_keeps(tmp_path):
    source = 'pool(pulumi.Config().require("pool"), pulumi.Output.secret(2))'
    stack = raw_stack(tmp_path, PRELUDE + source, LIMITS | {"example:pool": "a"})
    stack.up("--skip-preview", pack=PACK).check()
    stack.configure(LIMITS | {"example:pool": "b"})
    a, b = (f"urn:pulumi:test::example::{POOL_TYPE}::{name}" for name in "ab")

    for flags in (["--target", b], ["-f"]):
        refusal = stack.up(*flags, pack=PACK).errors[0]
        assert "b: 32 b200 GPUs at peak, over the limit of 16" in refusal
        assert "may leave there: a." in refusal
        assert pools_in(stack) == ["a"]

    stack.up("-t", a, f"--target={b}", pack=PACK).check()
    assert pools_in(stack) == ["b"]


def test_pods_count_against_the_cluster_that_their_provider_is_made_from(tmp_path):
    source = """
def serve(name, **settings):
    cluster = gcp.container.Cluster(name, name=name, location="us-central1-b", **settings)
    provider = pulumi.ProviderResource("kubernetes", name, {"kubeconfig": cluster.id})
    gpus = {"name": "a", "resources": {"limits": {"nvidia.com/gpu": 8}}}
    selector = {"cloud.google.com/gke-accelerator": "nvidia-b200"}
    pod = {"containers": [gpus], "nodeSelector": selector}
    group = {"size": 2, "workerTemplate": {"spec": pod}}
    pulumi.CustomResource(
        "kubernetes:leaderworkerset.x-k8s.io/v1:LeaderWorkerSet",
        f"on-{name}",
        {"spec": {"replicas": 25, "leaderWorkerTemplate": group}},
        pulumi.ResourceOptions(provider=provider),
    )

serve("ci", remove_default_node_pool=True)
serve("auto", enable_autopilot=True)
pool("small", 1)
pulumi.ComponentResource("acme:index:Service", "wrapper", {"gpus": 8})
"""
    (refusal,) = raw_stack(tmp_path, PRELUDE + source, LIMITS).preview(pack=PACK).errors
    assert "on-auto: 408 b200 GPUs at peak, over the limit of 16" in refusal
    assert "on-ci" not in refusal


def test_without_the_pack_a_partial_update_cannot_leave_two_pools(tmp_path, rehearsed):
    deployed = rehearsed("dev")
    config = stack_config("dev")
    ((name, settings),) = config["greenflag:pools"].items()
    config["greenflag:pools"] = {"other": settings}
    for runner in config["greenflag:runners"].values():
        runner["pool"] = "other"
    (old,) = (e["urn"] for e in deployed.resources(POOL_TYPE) if e["urn"].endswith(f"/{name}"))
    stack = deployed.fork(tmp_path, config)
    before = pools_in(stack)

    (refusal,) = stack.up("--target", old.removesuffix(name) + "other").errors
    assert "This update is partial" in refusal
    assert f"gf-dev-{name} has" in refusal
    assert pools_in(stack) == before


def test_a_resource_beside_the_pipeline_needs_the_pack(tmp_path):
    guard = "from greenflag.components import require_policy_pack\nrequire_policy_pack()\n"
    stack = raw_stack(tmp_path, PRELUDE + guard + 'pool("extra", 1)', LIMITS)
    assert "Run `pulumi up --policy-pack policies`" in stack.up("--skip-preview").errors[0]
    assert pools_in(stack) == []
    stack.up("--skip-preview", pack=PACK).check()
    assert pools_in(stack) == ["extra"]


def test_an_imported_pool_counts_though_the_engine_shows_it_to_no_resource_rule(tmp_path):
    source = """
inputs = json.loads(pulumi.Config().require("inputs"))
options = pulumi.ResourceOptions(import_="big")
pulumi.CustomResource("gcp:container/nodePool:NodePool", "big", inputs, options)
"""
    inputs = pool(max_nodes=3).props
    config = LIMITS | {"example:inputs": json.dumps(inputs)}
    stack = raw_stack(tmp_path, "import json, pulumi" + source, config)
    stack.fake_cloud.add(FakeResource("big", type=POOL_TYPE, inputs=inputs), overwrite=False)
    assert "big: 24 b200 GPUs at peak" in stack.preview(pack=PACK).errors[0]
