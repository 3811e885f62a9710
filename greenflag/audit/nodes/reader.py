"""Reads the nodes that pulumi-gcp resources can start: node pools, inline pools and VMs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from greenflag.audit.gpu_patterns import is_other_accelerator
from greenflag.audit.model import (
    UNKNOWN,
    Resource,
    Uncountable,
    entries,
    items,
    known,
    need,
    peek,
)
from greenflag.audit.nodes.zones import location_of, zone_count
from greenflag.audit.tokens import CLUSTER_TYPE, POOL_TYPE, VM_TYPE
from greenflag.hardware.gpus import GPUS, Capacity, gpu_model
from greenflag.hardware.machines import built_in_gpus, has_gpus
from greenflag.hardware.prices import CLUSTER
from greenflag.hardware.zones import region_of
from greenflag.stack.fleet.capacity import NodeGroup
from greenflag.stack.fleet.node_labels import ROLE_LABEL

DEFAULT_MACHINE = "e2-medium"
DEFAULT_SURGE = 1
NODE_TYPES = (CLUSTER_TYPE, POOL_TYPE, VM_TYPE)


@dataclass(frozen=True, eq=False)
class DeclaredNodes:
    """A group of nodes, with the resource that declares it."""

    group: NodeGroup
    resource: Resource
    pool: dict[str, Any] | None = None
    """The inputs of a node pool, whether it is a resource or inline in its cluster."""


def read_nodes(resource: Resource, owners: Sequence[Resource]) -> list[DeclaredNodes]:
    """Reads a resource of one of `NODE_TYPES`. `owners` are the clusters that a pool may be in.

    Raises Uncountable, unless the nodes can be counted or surely have no GPU.
    """
    if resource.type == CLUSTER_TYPE:
        return list(_cluster(resource))
    if resource.type == POOL_TYPE:
        return list(_pool(resource, _effective_inputs(resource), _name(resource), owners))
    return [_vm(resource)]


def _effective_inputs(pool: Resource) -> dict[str, Any]:
    """Returns a pool's inputs, without `initialNodeCount` if that cannot raise its peak.

    The inputs do not show whether a pool with an ignored initial count is old or about to be
    created at that size. Only greenflag's own pools are known never to start above their maximum.
    """
    is_greenflag_pool = ROLE_LABEL in entries(pool.props, "nodeConfig", "labels")
    if (
        is_greenflag_pool
        and "initialNodeCount" in pool.ignore_changes
        and entries(pool.props, "autoscaling")
    ):
        return pool.props | {"initialNodeCount": None}
    return pool.props


def _cluster(resource: Resource) -> Iterator[DeclaredNodes]:
    """Yields a cluster's management fee, inline or default pools, and auto-provisioning limits."""
    props, name = resource.props, _name(resource)
    yield DeclaredNodes(NodeGroup(name, 1, 1, machine=CLUSTER), resource)
    pools = need(props, "nodePools") or []
    for index, pool in enumerate(pools):
        yield from _pool(resource, pool, known(pool, "name") or f"{name}[{index}]", [resource])
    if not pools and not known(props, "enableAutopilot"):
        default = {key: props.get(key) for key in ("nodeConfig", "initialNodeCount")}
        for nodes in _pool(resource, default, f"{name} (default pool)", [resource]):
            # A default pool that is removed still takes its GPUs while the cluster is created.
            if nodes.group.gpu or not known(props, "removeDefaultNodePool"):
                yield nodes

    if peek(props, "clusterAutoscaling", "enabled") and not known(props, "enableAutopilot"):
        for limit in need(props, "clusterAutoscaling", "resourceLimits") or []:
            kind = need(limit, "resourceType")
            if kind not in ("cpu", "memory") and not is_other_accelerator(kind):
                group = NodeGroup(
                    f"{name} (auto-provisioning)",
                    int(need(limit, "maximum") or 0),
                    gpu=gpu_model(kind),
                    gpus_per_node=1,
                    region=region_of(location_of(resource, [])),
                    capacity=None,
                )
                yield DeclaredNodes(group, resource)


def _pool(
    resource: Resource, pool: Any, name: str, owners: Sequence[Resource]
) -> Iterator[DeclaredNodes]:
    config = need(pool, "nodeConfig")
    group = _hardware(name, config)
    try:
        location = location_of(resource, owners)
        min_nodes, max_nodes, basis = _node_range(pool, location, owners)
        surge = _surge(pool, max_nodes) if max_nodes else 0
    except Uncountable:
        if group.gpu:
            raise
        return  # CPU nodes affect only the cost, which is checked again during the update.
    affinity = entries(config, "reservationAffinity")
    group = replace(
        group,
        max_nodes=max_nodes,
        idle_nodes=min_nodes,
        surge=surge,
        basis=basis,
        region=region_of(location),
        zones=tuple(items(pool, "nodeLocations")) or (str(location),),
        reservation=next(iter(items(affinity, "values")), None),
        capacity=_capacity(
            spot=peek(config, "spot") or peek(config, "preemptible"),
            flex_start=peek(config, "flexStart") or peek(pool, "queuedProvisioning", "enabled"),
            affinity=peek(config, "reservationAffinity", "consumeReservationType"),
        ),
    )
    yield DeclaredNodes(group, resource, pool)


def _vm(resource: Resource) -> DeclaredNodes:
    props = resource.props
    model = peek(props, "scheduling", "provisioningModel")
    group = replace(
        _hardware(_name(resource), props),
        max_nodes=1,
        idle_nodes=1,
        region=region_of(peek(props, "zone") or known(resource.provider, "zone")),
        capacity=_capacity(
            spot=peek(props, "scheduling", "preemptible") or model == "SPOT",
            flex_start=UNKNOWN if model == UNKNOWN else model == "FLEX_START",
            affinity=peek(props, "reservationAffinity", "type"),
        ),
    )
    return DeclaredNodes(group, resource)


def _hardware(name: str, config: Any) -> NodeGroup:
    """Reads one node's machine type and GPUs. GPUs that the type already has count once."""
    machine = str(need(config, "machineType") or DEFAULT_MACHINE).rpartition("/")[2].lower()
    counts: dict[str, int] = {}
    shares = 1
    for each in need(config, "guestAccelerators") or []:
        count = int(need(each, "count") or 0)
        if count and not is_other_accelerator(known(each, "type")):
            gpu = gpu_model(str(need(each, "type")).rpartition("/")[2])
            counts[gpu] = counts.get(gpu, 0) + count
            slices = GPUS[gpu].mig_slices if gpu in GPUS else {}
            shares = slices.get(known(each, "gpuPartitionSize"), 1)
            shares *= int(known(each, "gpuSharingConfig", "maxSharedClientsPerGpu") or 1)
    if built_in := built_in_gpus(machine):
        counts[built_in[0]] = max(built_in[1], counts.get(built_in[0], 0))
    if len(counts) > 1:
        raise Uncountable(
            f"{machine} and guestAccelerators give it {' and '.join(counts)} GPUs at once. "
            "Name one model."
        )
    if not counts and has_gpus(machine):
        raise Uncountable(f"the pack does not know the GPUs of {machine}. Set guestAccelerators.")
    gpu_name, count = next(iter(counts.items()), (None, 0))
    return NodeGroup(name, 0, machine=machine, gpu=gpu_name, gpus_per_node=count, shares=shares)


def _node_range(
    pool: Any, location: str | None, owners: Sequence[Resource]
) -> tuple[int, int, str]:
    """Returns the minimum and maximum nodes over all zones, and a note on the maximum."""

    def count(*path: str) -> int:
        return int(need(pool, *path) or 0)

    fixed = max(count("nodeCount"), count("initialNodeCount"))
    total, per_zone = (
        count("autoscaling", "totalMaxNodeCount"),
        count("autoscaling", "maxNodeCount"),
    )
    min_total = int(known(pool, "autoscaling", "totalMinNodeCount") or 0)
    min_per_zone = (
        int(known(pool, "autoscaling", "minNodeCount") or 0) if total or per_zone else fixed
    )
    starts_larger = (total or per_zone) and fixed > per_zone
    per_zone = max(per_zone, fixed)
    zones, why = zone_count(pool, location, owners) if per_zone else (1, "")
    notes = []
    if starts_larger:
        notes.append("at its start")
    if zones > 1:
        notes.append(f"{per_zone} in each of {zones} zones{why}")
    basis = ", ".join(notes) if per_zone * zones > total else ""
    return max(min_total, min_per_zone * zones), max(total, per_zone * zones), basis


def _surge(pool: Any, max_nodes: int) -> int:
    """Returns the number of nodes that an upgrade adds."""
    if known(pool, "nodeConfig", "flexStart") or known(pool, "queuedProvisioning", "enabled"):
        return 0
    if need(pool, "upgradeSettings", "strategy") == "BLUE_GREEN":
        return max_nodes
    surge = int(need(pool, "upgradeSettings", "maxSurge") or 0)
    # An upgrade must add or remove a node. If the pool allows neither, GKE's default applies.
    return surge or (0 if known(pool, "upgradeSettings", "maxUnavailable") else DEFAULT_SURGE)


def _capacity(spot: Any, flex_start: Any, affinity: Any) -> Capacity | None:
    if UNKNOWN in (spot, flex_start, affinity):
        return None
    if affinity in ("SPECIFIC_RESERVATION", "ANY_RESERVATION_THEN_FAIL"):
        return "reservation"
    return "spot" if spot else "flex-start" if flex_start else "on-demand"


def _name(resource: Resource) -> str:
    """Returns the resource's cloud name, or its Pulumi name if the provider generates one."""
    generated = "name" in items(resource.props, "__defaults")
    return str((not generated and known(resource.props, "name")) or resource.name)
