"""Applies waivers to the GPU limits and the cost ceiling, in the program and the pack alike."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from greenflag.settings.limits import Quota
from greenflag.settings.prices import Prices
from greenflag.settings.waivers import COST_RULES, GPU_RULES, Waiver, expiry_note
from greenflag.stack.fleet.capacity import NodeGroup, gpu_violations, listed
from greenflag.stack.fleet.cost import cost_violations, node_hour_usd, peak_usd, usd


class ResourceUsage(NamedTuple):
    """The GPUs or nodes that one resource stands for."""

    owner: str
    """A unique id, usually the URN. A waiver may name the resource by it, or by one of `names`."""
    names: tuple[str, ...]
    group: NodeGroup | None
    """None for GPUs that cannot be counted."""
    reason: str = ""
    """Why they cannot be counted."""

    @classmethod
    def of(cls, group: NodeGroup) -> "ResourceUsage":
        """Wraps a group that its name alone identifies."""
        return cls(group.name, (group.name,), group)


class ResourceViolation(NamedTuple):
    """An exceeded limit: its message, and the resources that count towards it."""

    usages: Sequence[ResourceUsage]
    message: str


def unwaived_gpu_violations(
    usages: Iterable[ResourceUsage], quotas: Sequence[Quota], waivers: Iterable[Waiver]
) -> Iterator[ResourceViolation]:
    """Yields GPUs that cannot be counted, and those over a limit or over their waiver's ceiling."""
    waivers = [waiver for waiver in waivers if waiver.rule in GPU_RULES]
    counted, refusals = without_waived_gpus(usages, waivers)
    yield from refusals
    for usage in counted:
        if usage.group is None:
            yield _refusal([usage], f"Its GPUs cannot be counted: {usage.reason}", waivers)
    for groups, message in gpu_violations(_groups(counted), quotas):
        yield _refusal([each for each in counted if each.group in groups], message, waivers)


def unwaived_cost_violations(
    usages: Iterable[ResourceUsage],
    ceiling: float | None,
    prices: Prices,
    waivers: Iterable[Waiver],
) -> Iterator[ResourceViolation]:
    """Yields a monthly cost at peak that is over the stack's ceiling, or over a waiver's."""

    def excess(groups: Sequence[NodeGroup], limit: float) -> str | None:
        if unpriced := [group.gpu for group in groups if node_hour_usd(group, prices) is None]:
            return f"has no price to hold to its waiver. Set greenflag:prices.gpus.{unpriced[0]}"
        if (total := round(peak_usd(groups, prices))) > limit:
            return (
                f"costs {usd(total)} a month at peak, over its waiver's {usd(limit)}. "
                "Shrink it, or raise maxMonthlyUsd"
            )
        return None

    waivers = [waiver for waiver in waivers if waiver.rule in COST_RULES]
    costing = [each for each in usages if each.group and each.group.max_nodes]
    counted, refusals = _without_waived(costing, waivers, excess)
    yield from refusals
    for groups, message in cost_violations(_groups(counted), ceiling, prices):
        yield _refusal([each for each in counted if each.group in groups], message, waivers)


def without_waived_gpus(
    usages: Iterable[ResourceUsage], waivers: Iterable[Waiver]
) -> tuple[list[ResourceUsage], list[ResourceViolation]]:
    """Returns the usages with GPUs that no waiver covers, and the violations of the waivers."""

    def excess(groups: Sequence[NodeGroup], limit: float) -> str | None:
        if (total := sum(group.peak_gpus for group in groups)) > limit:
            return (
                f"has {total} GPUs at peak, over its waiver's {limit:.0f}. "
                "Shrink it, or raise maxGpus"
            )
        return None

    with_gpus = [each for each in usages if each.group is None or each.group.peak_gpus]
    return _without_waived(with_gpus, waivers, excess)


def ambiguity(waiver: Waiver, owners: Collection[str]) -> str:
    """Returns the message for a waiver whose name fits several resources."""
    return (
        f"The waiver of {waiver.rule} for {waiver.resource} fits {len(owners)} resources, and a "
        f"waiver covers one. Give its resource as one of: {listed(sorted(owners))}."
    )


def _without_waived(
    usages: Sequence[ResourceUsage],
    waivers: Iterable[Waiver],
    excess: Callable[[Sequence[NodeGroup], float], str | None],
) -> tuple[list[ResourceUsage], list[ResourceViolation]]:
    """Takes each waived resource out of the total, and checks it against its waiver's ceiling."""
    waived, refusals = set(), []
    for waiver in (each for each in waivers if each.is_active):
        named = [each for each in usages if waiver.resource in (each.owner, *each.names)]
        owners = {each.owner for each in named}
        if len(owners) > 1:
            refusals.append(ResourceViolation(named, ambiguity(waiver, owners)))
            continue
        waived.update(named)
        if message := excess(_groups(named), waiver.ceiling):
            refusals.append(ResourceViolation(named, f"{waiver.resource} {message}."))
    return [each for each in usages if each not in waived], refusals


def _groups(usages: Iterable[ResourceUsage]) -> list[NodeGroup]:
    return [each.group for each in usages if each.group]


def _refusal(
    usages: Sequence[ResourceUsage], message: str, waivers: Iterable[Waiver]
) -> ResourceViolation:
    names = [name for each in usages for name in (each.owner, *each.names)]
    return ResourceViolation(usages, message + expiry_note(waivers, *names))
