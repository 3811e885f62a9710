"""A waiver covers one resource, up to a ceiling."""

from dataclasses import replace

import pytest

from tests.support.policies import (
    cluster,
    container,
    pool,
    recreated,
    resource,
    template,
    violations,
)

LIMITS = {"gpus": {"b200": 16}}
TEMPLATE = resource(
    "gcp:compute/instanceTemplate:InstanceTemplate", "gpu", machineType="a3-highgpu-8g"
)


def waiver(name="gpu", rule="gpu-quota", **ceiling):
    return {"rule": rule, "resource": name, "reason": "Launch.", "until": "2999-01-01", **ceiling}


def refusals(*resources, waivers, rule="gpu-quota"):
    return violations(rule, *resources, limits=LIMITS, waivers=waivers)


def test_a_waived_pool_is_held_to_the_waivers_ceiling():
    assert not refusals(pool("gpu", max_nodes=3), waivers=[waiver(maxGpus=24)])
    refusal = refusals(pool("gpu", max_nodes=197), waivers=[waiver(maxGpus=24)])
    assert "gpu has 1576 GPUs at peak, over its waiver's 24" in refusal


def test_a_name_that_two_pools_share_waives_neither_and_a_urn_waives_one():
    first, second = (pool(label, max_nodes=3, name="gpu", cluster=label) for label in "ab")
    refusal = refusals(first, second, waivers=[waiver(maxGpus=9000)])
    assert (
        f"fits 2 resources, and a waiver covers one. Give its resource as one of: {first.urn}"
        in refusal
    )
    assert "48 b200 GPUs at peak" in refusal
    assert "b: 24 b200 GPUs" in refusals(first, second, waivers=[waiver(first.urn, maxGpus=24)])


def test_a_clusters_waiver_holds_its_inline_pools_together():
    inline = pool(max_nodes=2).props
    both = cluster("gpu", nodePools=[inline | {"name": "a"}, inline | {"name": "b"}])
    assert "has 32 GPUs" in refusals(both, waivers=[waiver(maxGpus=16)])
    assert not refusals(both, waivers=[waiver("a", maxGpus=16)])


def test_what_cannot_be_counted_needs_a_waiver_of_its_own():
    assert not refusals(TEMPLATE, waivers=[waiver(maxGpus=8)])
    assert "fits 2 resources" in refusals(pool("gpu"), TEMPLATE, waivers=[waiver(maxGpus=8)])


@pytest.mark.parametrize("rule", ["gpu-quota", "gpu-quota-pods"])
def test_waived_pods_are_held_to_the_ceiling_too(rule):
    selector = {"cloud.google.com/gke-accelerator": "nvidia-b200"}
    pods = recreated(template(container(gpus=8), nodeSelector=selector), "gpu", 3)
    assert not refusals(pods, waivers=[waiver(rule=rule, maxGpus=24)], rule="gpu-quota-pods")
    refusal = refusals(pods, waivers=[waiver(rule=rule, maxGpus=23)], rule="gpu-quota-pods")
    assert "over its waiver's 23" in refusal


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (waiver(), "waivers[0].maxGpus: is missing"),
        (waiver(rule="gpu-quota-live"), "waivers[0].maxGpus: is missing"),
        (waiver(rule="monthly-cost", maxGpus=8), "waivers[0].maxMonthlyUsd: is missing"),
        (waiver(rule="pinned-images", maxGpus=8), "waivers[0].maxGpus: has no effect"),
    ],
)
def test_a_missing_or_misplaced_ceiling_fails_the_run_and_waives_nothing(given, cause):
    refusal = refusals(pool("gpu", max_nodes=3), waivers=[given])
    assert cause in refusal
    assert "24 b200 GPUs at peak, over the limit of 16" in refusal


def test_a_waiver_of_any_other_rule_covers_one_resource_too():
    rule, first = "no-service-account-keys", resource("gcp:serviceaccount/key:Key", "legacy")
    second = replace(first, urn=first.urn.replace("::gcp:", "::acme:index:Team$gcp:"))
    assert "fits 2 resources" in refusals(
        first, second, waivers=[waiver("legacy", rule)], rule=rule
    )
    by_urn = [waiver(each.urn, rule) for each in (first, second)]
    assert not refusals(first, second, waivers=by_urn, rule=rule)
