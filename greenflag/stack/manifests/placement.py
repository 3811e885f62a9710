"""Which nodes each kind of pod may use, and which it prefers."""

from collections.abc import Iterable, Mapping
from typing import Any

from greenflag.contract import labels
from greenflag.settings.pools import ExistingPool, GkePool
from greenflag.stack.fleet.compute_classes import CLASS_LABEL, compute_class_of
from greenflag.stack.fleet.node_labels import POOL_LABEL, ROLE_LABEL
from greenflag.stack.fleet.topology import RunnerSetSpec
from greenflag.stack.manifests.context import GPU_RESOURCE, Manifest, ManifestContext

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
FLEX_START_LABEL = "cloud.google.com/gke-flex-start"
GKE_GPU_TAINTS = (GPU_RESOURCE, CLASS_LABEL, "cloud.google.com/gke-queued")
# The images are built for this platform only, and someone else's cluster may have others.
PLATFORM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
TRUSTED_ROLES = ("release", "trusted")
PRIVILEGED_ROLES = ("build", "gpu")

Term = dict[str, list[Manifest]]


def place_runners(plan: ManifestContext, runners: RunnerSetSpec) -> Manifest:
    if runners.role == "gpu":
        return _on_existing_gpus(plan, runners) if plan.host else _on_gke_gpus(plan, runners)
    if not plan.host:
        # Root on a node can change its labels but not its taints, so only the role's own will do.
        own = {"key": ROLE_LABEL, "operator": "Equal", "value": runners.role}
        return {"nodeSelector": {ROLE_LABEL: runners.role}, "tolerations": [own]}
    if runners.role == "release":
        return place_trusted(plan)
    affinity = {
        "nodeAffinity": {**_off_gpu_nodes(plan), **_required(plan, [{}])},
        "podAntiAffinity": _apart_from(plan, TRUSTED_ROLES),
    }
    return {"nodeSelector": PLATFORM | plan.host.builder_labels, "affinity": _tidy(affinity)}


def place_trusted(plan: ManifestContext) -> Manifest:
    """For the App key and the release job, since a privileged pod is root on its node."""
    if not plan.host:
        return {"nodeSelector": {ROLE_LABEL: "system"}}
    affinity = {
        "nodeAffinity": {**_off_gpu_nodes(plan), **_off_pinned_nodes(plan)},
        # Each node that these pods spread to is closed to builders and GPU runners.
        "podAffinity": _with_pods(*TRUSTED_ROLES) if _pods_exclude_each_other(plan) else {},
        "podAntiAffinity": _apart_from(plan, PRIVILEGED_ROLES),
    }
    return {"nodeSelector": PLATFORM | plan.host.trusted_labels, "affinity": _tidy(affinity)}


def place_beside(plan: ManifestContext, sets: Iterable[RunnerSetSpec]) -> Manifest:
    """Places a pod on any node of an existing cluster that one of `sets` may use.

    The sets must have one role, and so one node selector.
    """
    placements = [place_runners(plan, runners) for runners in sets]
    taints = [each["key"] for one in placements for each in one.get("tolerations", [])]
    required = [one["affinity"].get("nodeAffinity", {}).get(REQUIRED) for one in placements]
    placement = {"nodeSelector": placements[0]["nodeSelector"], "tolerations": _tolerate(taints)}
    # One set that may use any node leaves nothing to require.
    if all(required):
        terms: list[Term] = []
        for rule in required:
            terms += [term for term in rule["nodeSelectorTerms"] if term not in terms]
        placement["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    return _tidy(placement)


def _on_gke_gpus(plan: ManifestContext, runners: RunnerSetSpec) -> Manifest:
    first, *others = runners.pools
    selector = {} if others else {POOL_LABEL: first}
    pool = plan.pools[first]
    if compute_class := compute_class_of(plan.settings, first):
        selector[CLASS_LABEL] = compute_class
    elif isinstance(pool, GkePool) and pool.capacity == "flex-start":
        selector[FLEX_START_LABEL] = "true"
    # The class orders new nodes only. Among nodes that are up, the scheduler chooses.
    terms = [_matching({POOL_LABEL: name}) for name in runners.pools]
    affinity = {"nodeAffinity": _in_order(terms), "podAffinity": _with_pods("gpu")}
    return {
        "nodeSelector": selector,
        "tolerations": _tolerate(GKE_GPU_TAINTS),
        "affinity": _tidy(affinity),
    }


def _on_existing_gpus(plan: ManifestContext, runners: RunnerSetSpec) -> Manifest:
    pools = [plan.settings.existing_pools[name] for name in runners.pools]
    terms = [_matching(pool.labels, pool.node) for pool in pools]
    affinity = {
        "nodeAffinity": {**_in_order(terms), **_required(plan, terms)},
        # Packing: the node with the most GPU runners wins, and whole nodes stay free.
        "podAffinity": _with_pods("gpu"),
        "podAntiAffinity": _apart_from(plan, TRUSTED_ROLES),
    }
    return {
        "nodeSelector": PLATFORM,
        "tolerations": _tolerate([GPU_RESOURCE, *(key for pool in pools for key in pool.taints)]),
        "affinity": _tidy(affinity),
    }


def _matching(wanted: Mapping[str, str], node: str | None = None, operator: str = "In") -> Term:
    def rules(pairs: Iterable[tuple[str, str]]) -> list[Manifest]:
        return [{"key": key, "operator": operator, "values": [value]} for key, value in pairs]

    fields = [("metadata.name", node)] if node else []
    return _tidy({"matchExpressions": rules(sorted(wanted.items())), "matchFields": rules(fields)})


def _required(plan: ManifestContext, terms: list[Term]) -> Manifest:
    """A node that matches one of `terms`, and is not one of the trusted nodes."""
    assert plan.host
    trusted = sorted(plan.host.trusted_labels.items())
    untrusted = [_matching({key: value}, operator="NotIn") for key, value in trusted] or [{}]
    both = [
        {kind: term.get(kind, []) + other.get(kind, []) for kind in term | other}
        for term in terms
        for other in untrusted
    ]
    # Kubernetes reads an empty term as no node, where here it stands for any.
    return {REQUIRED: {"nodeSelectorTerms": both}} if all(both) else {}


def _in_order(terms: list[Term]) -> Manifest:
    weighted = [{"weight": 100 >> rank, "preference": term} for rank, term in enumerate(terms[:-1])]
    return _tidy({PREFERRED: [each for each in weighted if each["preference"]]})


def _off_gpu_nodes(plan: ManifestContext) -> Manifest:
    pools = [pool for pool in plan.pools.values() if isinstance(pool, ExistingPool)]
    terms = [_matching({}, pool.node, "NotIn") for pool in pools if pool.node]
    terms += [_matching({k: v}, operator="NotIn") for p in pools for k, v in p.labels.items()]
    return _tidy({PREFERRED: [{"weight": 100, "preference": term} for term in terms]})


def _off_pinned_nodes(plan: ManifestContext) -> Manifest:
    """Keeps trusted pods off a pool's only node, where they would shut out its runners."""
    pinned = {pool.node for pool in plan.pools.values() if isinstance(pool, ExistingPool)}
    # A rule on a field takes just one value.
    rules = [
        {"key": "metadata.name", "operator": "NotIn", "values": [node]}
        for node in sorted(filter(None, pinned))
    ]
    if not rules or not _pods_exclude_each_other(plan):
        return {}
    return {REQUIRED: {"nodeSelectorTerms": [{"matchFields": rules}]}}


def _pods_exclude_each_other(plan: ManifestContext) -> bool:
    """Whether required anti-affinity is what separates trusted pods from privileged ones.

    `trustedLabels` separates them by node instead. With both, a builder that was on a node before
    it became trusted would block the broker, which `up` updates first.
    """
    assert plan.host
    return not (plan.host.trusted_labels or plan.host.allow_shared_nodes)


def _apart_from(plan: ManifestContext, roles: Iterable[str]) -> Manifest:
    """Anti-affinity to pods of these roles."""
    return {REQUIRED: [_pod_term(roles)]} if _pods_exclude_each_other(plan) else _with_pods(*roles)


def _with_pods(*roles: str) -> Manifest:
    return {PREFERRED: [{"weight": 100, "podAffinityTerm": _pod_term(roles)}]}


def _pod_term(roles: Iterable[str]) -> Manifest:
    """Nodes that run pods of these roles, of any stack in the namespace."""
    rule = {"key": labels.ROLE, "operator": "In", "values": list(roles)}
    return {"labelSelector": {"matchExpressions": [rule]}, "topologyKey": "kubernetes.io/hostname"}


def _tolerate(keys: Iterable[str]) -> list[Manifest]:
    return [{"key": key, "operator": "Exists"} for key in sorted(set(keys))]


def _tidy(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in parts.items() if value}
