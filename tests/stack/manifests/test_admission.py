"""Everything that the stack sends to a cluster, before a real API server."""

import pytest

from greenflag.stack.manifests import cleaners, deployments, namespace, scale_sets
from greenflag.stack.manifests.pod import pod_template
from lab.kubernetes import ApiError
from tests.support.control_plane import api_server  # noqa: F401
from tests.support.sites import every_own, every_rented, plans
from tests.support.stacks import stack_settings

pytestmark = pytest.mark.slow

STACKS = {
    "prod": lambda: stack_settings("prod"),
    "dev": lambda: stack_settings("dev"),
    "namespace": lambda: stack_settings("namespace"),
    "own": every_own,
    "rented": every_rented,
}


@pytest.fixture
def api(api_server):  # noqa: F811
    return api_server


def open_namespace(api, plan, level="privileged"):
    manifest = namespace.namespace(plan)
    manifest["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = level
    api.apply(manifest)
    api.apply(plan.manifest("v1", "ServiceAccount", "default"))


def as_pod(plan, template):
    pod = plan.manifest("v1", "Pod", "pod", spec=template["spec"])
    pod["metadata"] |= template.get("metadata", {})
    return pod


@pytest.mark.parametrize("stack", STACKS)
def test_every_object_and_pod_passes_strict_validation(api, stack):
    (plan,) = plans(STACKS[stack]())
    open_namespace(api, plan)
    runtime = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}
    api.apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **runtime})
    objects = [
        namespace.app_secret(plan, "key"),
        namespace.no_inbound(plan),
        *namespace.pull_secret(plan, "{}"),
        *namespace.gpu_quota(plan),
        *deployments.broker_access(plan, "key"),
        deployments.broker(plan),
        *cleaners.cache_cleaners(plan),
    ]
    for runners in plan.sets:
        listener = scale_sets.scale_set_values(plan, runners)["listenerTemplate"]
        listener["spec"]["containers"][0]["image"] = "set-by-the-controller"
        objects += [
            as_pod(plan, pod_template(plan, runners)),
            as_pod(plan, listener),
            deployments.deployment(plan, runners),
            *scale_sets.warm_hours(plan, runners),
        ]
    for manifest in objects:
        assert api.apply(manifest, dry_run=True)["kind"] == manifest["kind"]


def test_the_server_would_refuse_a_misspelt_field(api):
    (plan,) = plans(stack_settings("dev"))
    open_namespace(api, plan)
    manifest = deployments.deployment(plan, plan.sets[0])
    manifest["spec"]["template"]["spec"]["hostIpc"] = True
    with pytest.raises(ApiError, match="hostIpc"):
        api.apply(manifest, dry_run=True)


def test_a_namespace_that_forbids_privileged_pods_and_host_paths_is_named(api):
    (plan,) = plans(stack_settings("namespace"))
    test = namespace.admission_test(plan.settings, plan.host)
    open_namespace(api, plan)
    assert api.apply(test, dry_run=True)["status"]["conditions"][0]["reason"] == "SchedulingGated"

    open_namespace(api, plan, "baseline")
    # The Deployment alone would be admitted, and its pods refused unseen.
    api.apply(deployments.deployment(plan, plan.sets[0]), dry_run=True)
    with pytest.raises(ApiError, match=r"violates PodSecurity.*hostPath volumes.*privileged"):
        api.apply(test, dry_run=True)


def test_the_release_runner_and_the_broker_meet_the_restricted_standard(api):
    (plan,) = plans(stack_settings("namespace"))
    open_namespace(api, plan, "restricted")
    for manifest in deployments.broker_access(plan, "key"):
        api.apply(manifest)
    release = next(runners for runners in plan.sets if runners.role == "release")
    for template in (pod_template(plan, release), deployments.broker(plan)["spec"]["template"]):
        assert api.apply(as_pod(plan, template), dry_run=True)["kind"] == "Pod"


def test_no_runner_pod_is_given_a_kubernetes_token(api):
    (plan,) = plans(stack_settings("prod"))
    open_namespace(api, plan)
    for runners in plan.sets:
        admitted = api.apply(as_pod(plan, pod_template(plan, runners)), dry_run=True)
        assert "serviceAccountToken" not in str(admitted["spec"])
