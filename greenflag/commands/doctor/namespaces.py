"""A namespace on someone else's cluster: whether it will take what `pulumi up` puts there."""

import json
from collections.abc import Iterator

from greenflag.commands.doctor.finding import Diagnosis, ok, problem
from greenflag.commands.doctor.runner_sets import Namespace
from greenflag.commands.kubectl import Kubectl, KubectlError
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.topology import RunnerNamespace, RunnerSetSpec, runner_namespace_of
from greenflag.stack.manifests.namespace import admission_test

NEEDED = (
    *("pods", "secrets", "serviceaccounts", "deployments.apps"),
    *("networkpolicies.networking.k8s.io", "roles.rbac.authorization.k8s.io"),
    "rolebindings.rbac.authorization.k8s.io",
)
CACHE_CLEANERS = "daemonsets.apps"
DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"


def examine(
    settings: Settings, site: RunnerNamespace, sets: list[RunnerSetSpec], kubectl: Kubectl
) -> Iterator[Diagnosis]:
    subject = f"{site.context}/{site.namespace}"
    try:
        kubectl.run("get", "--raw=/api")
    except KubectlError as error:
        yield problem(subject, f"does not answer: {error} Check `kubectl config get-contexts`.")
        return
    pools = [
        pool
        for pool in settings.existing_pools.values()
        if runner_namespace_of(settings, pool) == site
    ]
    needed = NEEDED if all(pool.keep_caches for pool in pools) else (*NEEDED, CACHE_CLEANERS)
    if missing := [kind for kind in needed if not _may_create(kubectl, kind)]:
        remedy = "Ask the cluster's owner for the admin role in this namespace."
        yield problem(subject, f"you may not create {', '.join(missing)}. {remedy}")
        return
    uses_controller = any(runners.mode == "scale-set" for runners in sets)
    if uses_controller and not _may_create(kubectl, DEFINITIONS, "--all-namespaces"):
        yield problem(
            subject, "a scale set needs CRDs, and you may add none. Use mode: deployment."
        )

    pod = admission_test(settings, pools[0])
    pod["metadata"]["name"] = settings.names.of("doctor")
    try:
        kubectl.run("create", "--dry-run=server", "--filename=-", stdin=json.dumps(pod))
    except KubectlError as error:
        remedy = (
            "Ask the cluster's owner for a namespace that allows privileged pods and host paths"
        )
        yield problem(subject, f"refuses runner pods: {error}. {remedy}.")
    else:
        yield ok(subject, "you have the rights, and it allows privileged pods and host paths")
    # Asked even of a stack that is not deployed, since such a pod is what stops a first `up`.
    yield from (problem(subject, fault) for fault in Namespace(kubectl).trusted_pod_faults())


def _may_create(kubectl: Kubectl, kind: str, *flags: str) -> bool:
    try:
        kubectl.run("auth", "can-i", "create", kind, *flags)
    except KubectlError:
        return False
    return True
