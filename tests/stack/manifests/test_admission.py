"""Everything that the stack sends to a cluster, before a real API server."""

import pytest

from greenflag.stack.manifests import cleaners, deployments, namespace, scale_sets
from greenflag.stack.manifests.pod import pod_template
from lab.kubernetes import ApiError
from tests.support.control_plane import api_server  # noqa: F401
from tests.support.fleets import contexts, every_existing, every_gke
from tests.support.stacks import stack_settings

pytestmark = pytest.mark.slow

STACKS = {
    "prod": lambda: stack_settings("prod"),
    "dev": lambda: stack_settings("dev"),
    "namespace": lambda: stack_settings("namespace"),
    "gke": every_gke,
    "existing": every_existing,
}


@pytest.fixture
def api(api_server):  # noqa: F811
    return api_server


def open_namespace(api, context, level="privileged"):
    manifest = namespace.namespace(context)
    manifest["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = level
    api.apply(manifest)
    api.apply(context.manifest("v1", "ServiceAccount", "default"))


def as_pod(context, template):
    pod = context.manifest("v1", "Pod", "pod", spec=template["spec"])
    pod["metadata"] |= template.get("metadata", {})
    return pod


@pytest.mark.parametrize("stack", STACKS)
def test_every_object_and_pod_passes_strict_validation(api, stack):
    (context,) = contexts(STACKS[stack]())
    open_namespace(api, context)
    runtime = {"metadata": {"name": "nvidia"}, "handler": "nvidia"}
    api.apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **runtime})
    objects = [
        namespace.app_secret(context, "key"),
        namespace.deny_ingress(context),
        *([namespace.pull_secret(context, "{}")] if context.args.pull_login else []),
        *namespace.gpu_quota(context, context.args.gpu_quota),
        *deployments.broker_access(context, "key"),
        deployments.broker(context),
        *cleaners.cache_cleaners(context).values(),
    ]
    for runners in context.sets:
        listener = scale_sets.scale_set_values(context, runners)["listenerTemplate"]
        listener["spec"]["containers"][0]["image"] = "set-by-the-controller"
        objects += [
            as_pod(context, pod_template(context, runners)),
            as_pod(context, listener),
            deployments.deployment(context, runners),
            *scale_sets.warm_hours(context, runners),
        ]
    for manifest in objects:
        assert api.apply(manifest, dry_run=True)["kind"] == manifest["kind"]


def test_the_server_would_refuse_a_misspelt_field(api):
    (context,) = contexts(stack_settings("dev"))
    open_namespace(api, context)
    manifest = deployments.deployment(context, context.sets[0])
    manifest["spec"]["template"]["spec"]["hostIpc"] = True
    with pytest.raises(ApiError, match="hostIpc"):
        api.apply(manifest, dry_run=True)


def test_a_namespace_that_forbids_privileged_pods_and_host_paths_is_named(api):
    (context,) = contexts(stack_settings("namespace"))
    test = namespace.admission_test(context)
    open_namespace(api, context)
    assert api.apply(test, dry_run=True)["status"]["conditions"][0]["reason"] == "SchedulingGated"

    open_namespace(api, context, "baseline")
    # The Deployment alone would be admitted, and its pods refused unseen.
    api.apply(deployments.deployment(context, context.sets[0]), dry_run=True)
    with pytest.raises(ApiError, match=r"violates PodSecurity.*hostPath volumes.*privileged"):
        api.apply(test, dry_run=True)


def test_the_release_runner_and_the_broker_meet_the_restricted_standard(api):
    (context,) = contexts(stack_settings("namespace"))
    open_namespace(api, context, "restricted")
    for manifest in deployments.broker_access(context, "key"):
        api.apply(manifest)
    release = next(runners for runners in context.sets if runners.role.label == "release")
    for template in (
        pod_template(context, release),
        deployments.broker(context)["spec"]["template"],
    ):
        assert api.apply(as_pod(context, template), dry_run=True)["kind"] == "Pod"


def test_no_runner_pod_is_given_a_kubernetes_token(api):
    (context,) = contexts(stack_settings("prod"))
    open_namespace(api, context)
    for runners in context.sets:
        admitted = api.apply(as_pod(context, pod_template(context, runners)), dry_run=True)
        assert "serviceAccountToken" not in str(admitted["spec"])
