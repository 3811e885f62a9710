"""The rules that check runner pods against their node pools and their namespace's quota."""

from collections.abc import Iterator

from greenflag.audit.model import UNKNOWN, Resource, entries, items, known, peek
from greenflag.audit.nodes.reader import DeclaredNodes
from greenflag.audit.pods.external_gpus import uses_external_gpus
from greenflag.audit.pods.pod_sets import PodSet, quantity
from greenflag.audit.pods.reader import namespace_of
from greenflag.audit.pods.scheduling import allowed_pools
from greenflag.hardware.allocatable import node_allocatable
from greenflag.hardware.machines import shape
from greenflag.policies.rule import StackInputs, StackRule
from greenflag.stack.fleet.capacity import listed

MIB = 2**20
EFFECTS = {"NO_SCHEDULE": "NoSchedule", "NO_EXECUTE": "NoExecute"}


def runner_fit(stack: StackInputs) -> Iterator[tuple[Resource, str]]:
    """Refuses runners that fit no pool, or that are more than their pools can hold."""
    for pods in _runners(stack):
        if pods.max_pods == 0 or uses_external_gpus(pods) or not _is_on_own_cluster(pods):
            continue
        gpu_nodes = [n for n in stack.inventory.supply.nodes_for(pods.resource) if n.group.gpu]
        has_only_fixed_gpu_pools = gpu_nodes and all(nodes.pool for nodes in gpu_nodes)
        misfits = {
            nodes: _misfit(pods, nodes) for nodes in allowed_pools(pods, stack.inventory.supply)
        }
        fitting = [nodes.group for nodes, reason in misfits.items() if reason is None]
        if misfits and not fitting:
            reasons = listed([f"{nodes.group.name} {why}" for nodes, why in misfits.items()])
            yield pods.resource, f"Its pods fit no pool: {reasons}. Change the pod or the pool."
        elif not misfits and pods.gpu_resources and has_only_fixed_gpu_pools:
            selector = entries(pods.template, "spec", "nodeSelector")
            yield pods.resource, f"Its node selector {selector} matches no GPU pool. Correct it."
        elif fitting and pods.gpus:
            room = sum(g.max_nodes * (g.gpus_per_node * g.shares // pods.gpus) for g in fitting)
            if pods.max_pods is None or pods.max_pods > room:
                count = pods.max_pods or "an unknown or unlimited number"
                yield (
                    pods.resource,
                    f"It may start {count} of {pods.gpus}-GPU runners, and its pools hold {room}. "
                    f"Set maxRunners or replicas to a plain number of at most {room}.",
                )


def namespace_quota(stack: StackInputs) -> Iterator[tuple[Resource, str]]:
    """Refuses GPU runners whose namespace has no ResourceQuota on GPUs, or too large a one.

    An existing namespace in someone else's cluster is exempt: only its owner may write a quota.
    """
    resources = stack.inventory.resources.values()
    owned = {
        peek(each.props, "metadata", "name")
        for each in resources
        if each.type == "kubernetes:core/v1:Namespace"
    }
    quotas = [each for each in resources if each.type == "kubernetes:core/v1:ResourceQuota"]
    units = sum(group.units for group in stack.inventory.groups())
    for pods in _runners(stack):
        if not pods.gpu_resources:
            continue
        on_own_pools = not uses_external_gpus(pods) and allowed_pools(pods, stack.inventory.supply)
        if not on_own_pools and pods.namespace not in owned:
            continue
        place = "its namespace" if pods.namespace == UNKNOWN else f"namespace {pods.namespace}"
        for name in sorted(pods.gpu_resources):
            key = f"requests.{name}"
            caps = [
                quantity(peek(quota.props, "spec", "hard", key))
                for quota in quotas
                if namespace_of(quota) == pods.namespace
                or UNKNOWN in (namespace_of(quota), pods.namespace)
            ]
            needed = (
                units
                if on_own_pools or uses_external_gpus(pods)
                else (pods.max_pods or 0) * pods.gpus
            )
            cap = min((cap for cap in caps if cap is not None), default=None)
            if cap is None:
                remedy = f"Add one with {key}: {needed}, as a plain value."
                yield pods.resource, f"No ResourceQuota caps GPUs in {place}. {remedy}"
            elif on_own_pools and cap > units:
                yield (
                    pods.resource,
                    f"The ResourceQuota in {place} allows {cap:.0f} GPUs, and the stack has "
                    f"{units}. Lower {key} to {units}.",
                )


def _runners(stack: StackInputs) -> list[PodSet]:
    known_kinds = [pods for pods in stack.inventory.pods.values() if pods.is_known_kind]
    return [each for pods in known_kinds for each in pods.sets if each.is_runner]


def _is_on_own_cluster(pods: PodSet) -> bool:
    """Whether to check the pods' fit. A CPU runner with no node selector may be in any cluster."""
    selector = entries(pods.template, "spec", "nodeSelector")
    return bool(pods.gpu_resources) or any("kubernetes.io/" not in key for key in selector)


def _misfit(pods: PodSet, nodes: DeclaredNodes) -> str | None:
    """Returns why the pods do not fit these nodes, or None if they do."""
    group = nodes.group
    if not group.max_nodes:
        return "has no nodes"
    if group.shares > 1 and pods.gpus > 1:
        return f"shares its GPUs, so a pod gets 1, not {pods.gpus}"
    if pods.gpus > group.gpus_per_node:
        return f"has {group.gpus_per_node} GPUs a node, not {pods.gpus}"
    if size := shape(group.machine):
        # No room is kept for DaemonSets, so only what can never be scheduled is refused.
        millicpus, mib = node_allocatable(*size)
        if (cpus := pods.request("cpu")) * 1000 > millicpus:
            return f"has {millicpus / 1000:.1f} CPUs a node for pods, not {cpus:g}"
        if (memory := pods.request("memory") / MIB) > mib:
            return f"has {mib / 1024:.0f} GiB a node for pods, not {memory / 1024:.0f}"
    for taint in items(nodes.pool, "nodeConfig", "taints"):
        if known(taint, "effect") in EFFECTS and not _tolerates(pods, taint):
            return f"has the taint {taint['key']}, which the pod does not tolerate"
    return None


def _tolerates(pods: PodSet, taint: dict[str, str]) -> bool:
    if taint["key"] == "nvidia.com/gpu" and pods.gpu_resources:
        return True  # GKE adds this toleration itself.
    if UNKNOWN in (*taint.values(), peek(pods.template, "spec", "tolerations")):
        return True
    return any(
        known(each, "key") in (None, "", taint["key"])
        and known(each, "effect") in (None, "", EFFECTS[taint["effect"]])
        and (
            known(each, "operator") == "Exists"
            or each.get("value", "") in (taint.get("value", ""), UNKNOWN)
        )
        for each in items(pods.template, "spec", "tolerations")
    )


RULES = (
    StackRule("runner-fit", "Runners must fit their pools, in size and in number.", runner_fit),
    StackRule(
        "namespace-quota",
        "A ResourceQuota must cap the runners' GPUs at run time.",
        namespace_quota,
    ),
)
