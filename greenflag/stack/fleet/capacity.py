"""Peak GPUs against limits: the one arithmetic of the program, the policy pack and the reports."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from greenflag.hardware.gpus import Capacity
from greenflag.settings.base import Model
from greenflag.settings.limits import Quota
from greenflag.settings.values import Amount, Count, LimitedGpu, Positive

EXTERNAL_GPUS_ANNOTATION = "greenflag.dev/rental"
MAX_NAMED = 8


@dataclass(frozen=True, eq=False)
class NodeGroup:
    """Identical nodes that scale together. Two that look alike are still two."""

    name: str
    max_nodes: int
    idle_nodes: float = 0
    """Nodes that are paid for while no job runs, averaged over a week."""
    surge: int = 0
    """Nodes that an upgrade adds to `max_nodes`."""
    machine: str = ""
    gpu: str | None = None
    gpus_per_node: int = 0
    shares: int = 1
    """How many `nvidia.com/gpu` one GPU offers."""
    region: str | None = None
    capacity: Capacity | None = "on-demand"
    """As with `region`, None is not known yet, and so counts towards every limit."""
    reservation: str | None = None
    zones: tuple[str, ...] = ()
    of_pods: bool = False
    """For GPUs that pods take outside the stack's nodes. Each GPU then counts as a node."""
    is_external: bool = False
    """In someone else's cluster, and so under no limit for a region or a capacity type."""
    usd_per_gpu_hour: float | None = None
    """What that cluster's owner charges for a GPU for an hour, if that is known."""
    basis: str = ""
    """How the node count came about, where a reader would not guess."""

    @property
    def peak_gpus(self) -> int:
        return (self.max_nodes + self.surge) * self.gpus_per_node

    @property
    def units(self) -> int:
        """The `nvidia.com/gpu` that jobs can hold at once."""
        return self.max_nodes * self.gpus_per_node * self.shares

    def counts_towards(self, quota: Quota) -> bool:
        if self.is_external:
            return self.gpu == quota.gpu and not (quota.region or quota.capacity)
        scopes = ((quota.region, self.region), (quota.capacity, self.capacity))
        return self.gpu == quota.gpu and all(None in pair or len(set(pair)) == 1 for pair in scopes)


class ExternalGpus(Model):
    """GPUs in someone else's cluster. No resource describes them, so pods that use them do."""

    name: str | None = None
    gpu: LimitedGpu
    shares: Positive = 1
    max_gpus: Annotated[Count | None, Field(alias="most")] = None
    """The size of the one node that the pods are pinned to. Deployed pods hold the old key."""
    usd_per_gpu_hour: Amount | None = None

    def group(self, name: str, units: int, idle_units: float = 0) -> NodeGroup:
        gpus = -(-units // self.shares)
        gpus = gpus if self.max_gpus is None else min(gpus, self.max_gpus)
        return NodeGroup(
            name,
            gpus,
            min(gpus, idle_units / self.shares),
            gpu=self.gpu,
            gpus_per_node=1,
            shares=self.shares,
            of_pods=True,
            is_external=True,
            usd_per_gpu_hour=self.usd_per_gpu_hour,
        )


class GpuUsage(NamedTuple):
    label: str
    """Such as `b200`, or `b200 (us-central1, spot)`."""
    peak: int
    limit: int | None
    groups: tuple[NodeGroup, ...]


class Violation(NamedTuple):
    groups: tuple[NodeGroup, ...]
    message: str


def usage(groups: Iterable[NodeGroup], bounds: Iterable[Quota]) -> list[GpuUsage]:
    """A row for each limit, the strictest of its scope, and for each GPU model that has none."""
    using = [group for group in groups if group.peak_gpus]
    strictest = {_label(q): q for q in sorted(bounds, key=lambda quota: -quota.max)}
    rows = [
        _row(label, quota.max, [group for group in using if group.counts_towards(quota)])
        for label, quota in strictest.items()
    ]
    free = [g for g in using if not any(map(g.counts_towards, strictest.values()))]
    for gpu in {str(group.gpu) for group in free}:
        rows.append(_row(gpu, None, [group for group in free if group.gpu == gpu]))
    return sorted(rows, key=lambda row: row.label)


def gpu_violations(groups: Iterable[NodeGroup], bounds: Iterable[Quota]) -> Iterator[Violation]:
    for label, peak, limit, members in usage(groups, bounds):
        head = f"{peak} {label} GPU{'s' * (peak != 1)} at peak"
        parts = listed([_describe(group) for group in members])
        if limit is None:
            remedy = f"Set greenflag:limits.gpus.{label} to {peak} or more."
            yield Violation(members, f"{head}, with no limit: {parts}. {remedy}")
        elif peak > limit:
            fewer = "number of pods" if all(g.of_pods for g in members) else "node maximum"
            surge = " or the upgrade surge" if any(group.surge for group in members) else ""
            remedy = f"Lower the {fewer}{surge}, or raise the limit to {peak}."
            yield Violation(members, f"{head}, over the limit of {limit}: {parts}. {remedy}")


def listed(parts: Sequence[str]) -> str:
    more = len(parts) - MAX_NAMED
    return "; ".join([*parts[:MAX_NAMED], *([f"and {more} more"] if more > 0 else [])])


def _row(label: str, limit: int | None, groups: list[NodeGroup]) -> GpuUsage:
    return GpuUsage(label, sum(group.peak_gpus for group in groups), limit, tuple(groups))


def _label(quota: Quota) -> str:
    scope = ", ".join(filter(None, (quota.region, quota.capacity)))
    return f"{quota.gpu} ({scope})" if scope else quota.gpu


def _describe(group: NodeGroup) -> str:
    if group.is_external:
        return f"{group.name} takes {group.peak_gpus} in an existing cluster"
    if group.of_pods:
        return f"{group.name} takes {group.peak_gpus} that no pool of the stack is known to serve"
    nodes = f"{group.max_nodes} node{'s' * (group.max_nodes != 1)}"
    basis = f" ({group.basis})" if group.basis else ""
    surge = f" and {group.surge} more during an upgrade" if group.surge else ""
    return f"{group.name} has {nodes}{basis}{surge}, with {group.gpus_per_node} each"
