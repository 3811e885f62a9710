"""Finds GPU requests that cannot be counted: in unknown kinds, claims and unknown values."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from greenflag.audit.gpu_patterns import gpu_machine, gpu_request
from greenflag.audit.model import Resource, Uncountable, items, peek
from greenflag.audit.pods.pod_sets import PodSet
from greenflag.audit.pods.reader import may_start_pods
from greenflag.audit.pods.workloads import api_kind

CLOUD_GROUPS = re.compile(r"karpenter|cnrm\.cloud|crossplane|upbound|cluster\.x-k8s|services\.k8s")
"""Kubernetes API groups whose objects create machines, which no pool of the cluster caps."""
WITHOUT_MACHINES = re.compile(r"pulumi:|github:|random:|tls:|gcp:(tpu|monitoring|logging)/")


def pod_gpu_request(resource: Resource, props: dict[str, Any]) -> str | None:
    """Returns the path at which a Kubernetes resource asks for GPUs for pods, or None.

    `props` are its `parsed_inputs`. Raises Uncountable for a resource of any package that asks for
    machines with GPUs.
    """
    if WITHOUT_MACHINES.match(resource.type):
        return None
    if api_kind(resource) == ("cloud.google.com", "ComputeClass") and not _adds_pools(props):
        return None
    if resource.kind == "LimitRange":  # Its defaults go into pods, and the rest only bounds them.
        ranges = items(props, "spec", "limits")
        props = {key: [peek(each, key) for each in ranges] for key in ("default", "defaultRequest")}
    request, machine = gpu_request(props), gpu_machine(props)
    if machine or (request and _creates_machines(resource)):
        raise Uncountable(
            f"{machine or request} asks for GPUs, and the pack cannot tell how many this "
            f"{resource.kind} leads to. Use a GKE node pool, or add a waiver with maxGpus."
        )
    return request


def possible_requests(
    sets: Iterable[PodSet], resources: Iterable[Resource]
) -> Iterator[tuple[Resource, str]]:
    """Yields resources whose pods may get GPUs through an unknown value or an undeclared claim."""
    declared = {
        peek(each.props, "metadata", "name") or each.name
        for each in resources
        if each.kind in ("ResourceClaim", "ResourceClaimTemplate")
    }
    for pods in sets:
        if any(str(name) not in declared for name in pods.device_claims):
            yield pods.resource, "a device claim from outside the stack perhaps"
        if pods.has_unknown_gpus:
            yield pods.resource, "a value that is unknown in the preview perhaps"


def _creates_machines(resource: Resource) -> bool:
    group, kind = api_kind(resource)
    return (
        not may_start_pods(resource) or kind == "ComputeClass" or bool(CLOUD_GROUPS.search(group))
    )


def _adds_pools(compute_class: dict[str, Any]) -> bool:
    """Whether a compute class creates nodes. Otherwise it only chooses among existing pools."""
    switches = ("nodePoolAutoCreation", "autopilot")
    return any(peek(compute_class, "spec", switch, "enabled") for switch in switches)
