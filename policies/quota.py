"""Peak GPUs and monthly cost: for each resource with those before it, and for the whole stack."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from greenflag.audit.inventory import Inventory
from greenflag.audit.model import Resource, known
from greenflag.errors import GreenflagError
from greenflag.policies.rule import ResourceRule, StackInputs, StackRule
from greenflag.stack.fleet.capacity import NodeGroup, listed
from greenflag.stack.fleet.waivers import (
    ResourceUsage,
    ResourceViolation,
    unwaived_cost_violations,
    unwaived_gpu_violations,
    without_waived_gpus,
)

Limit = Callable[[StackInputs, Iterable[ResourceUsage]], Iterable[ResourceViolation]]
Sources = dict[ResourceUsage, list[Resource]]


def _gpu_limit(
    stack: StackInputs, holdings: Iterable[ResourceUsage]
) -> Iterable[ResourceViolation]:
    return unwaived_gpu_violations(holdings, stack.bounds, stack.terms.waivers)


def _cost_limit(
    stack: StackInputs, holdings: Iterable[ResourceUsage]
) -> Iterable[ResourceViolation]:
    return unwaived_cost_violations(
        holdings, stack.ceiling, stack.terms.prices, stack.terms.waivers
    )


def _with_those_before(limit: Limit, resource: Resource, stack: StackInputs) -> Iterator[str]:
    """Refuses the resource that takes a total over its limit."""
    if not stack.inventory.bears_on_totals(resource):
        return
    lasting = stack.lasting
    is_change = lasting and resource.urn in lasting.changed
    inventory = lasting.inventory if lasting and is_change else stack.inventory
    # A pod may come before its pool, so pods wait for the stack rule, unless that comes too late.
    with_strays = bool(lasting and lasting.skips_preview and is_change)
    for sources, message in _refusals(limit, stack, inventory, with_strays):
        if resource in sources:
            stack.reported.add(message)
            yield message + _note_on_state(stack, sources)


def _in_all(limit: Limit, stack: StackInputs) -> Iterator[tuple[Resource, str]]:
    """Refuses what only the whole stack shows, such as pods that none of its pools serves."""
    lasting = stack.lasting
    inventory = lasting.inventory if lasting and lasting.is_partial else stack.inventory
    for sources, message in _refusals(limit, stack, inventory, with_strays=True):
        if message not in stack.reported:
            yield sources[-1], message + _note_on_state(stack, sources)


def live_quota(stack: StackInputs) -> Iterator[tuple[Resource, str]]:
    # Off by default, and its HTTP and sign-in libraries would slow every other preview.
    from greenflag.audit.live_quota import shortfalls
    from greenflag.clients.google.api import GoogleApi

    sources = _holdings(stack.inventory, with_strays=False)
    waivers = [waiver for waiver in stack.terms.waivers if waiver.rule == "gpu-quota-live"]
    counted, refusals = without_waived_gpus(sources, waivers)
    yield from ((sources[holdings[-1]][0], message) for holdings, message in refusals)

    by_project: dict[str, dict[NodeGroup, Resource]] = {}
    for holding in counted:
        resource = sources[holding][0]
        if holding.group and not holding.group.is_external:
            name = known(resource.props, "project") or known(resource.provider, "project")
            name = str(name or stack.config.get("gcp:project"))
            by_project.setdefault(name, {})[holding.group] = resource
    for name, groups in by_project.items():
        try:
            for breach in shortfalls(GoogleApi(stack.config, name), groups):
                yield groups[breach.groups[0]], breach.message
        except GreenflagError as error:
            yield next(iter(groups.values())), str(error)


def _refusals(
    limit: Limit, stack: StackInputs, inventory: Inventory, with_strays: bool
) -> Iterator[tuple[list[Resource], str]]:
    sources = _holdings(inventory, with_strays)
    for holdings, message in limit(stack, sources):
        yield [resource for holding in holdings for resource in sources[holding]], message


def _holdings(inventory: Inventory, with_strays: bool) -> Sources:
    groups = inventory.groups()
    reasons = {inventory.resources[urn]: reason for urn, reason in inventory.uncountable.items()}
    if with_strays:
        groups |= inventory.demand.strays.groups
        reasons |= inventory.demand.strays.uncountable

    holdings = {ResourceUsage(r.urn, (r.name,), None, reason): [r] for r, reason in reasons.items()}
    for group, sources in groups.items():
        first = sources[0]
        # The runner sets of one existing pool are waived as that pool, as in the program.
        is_shared = group.is_external and sum(each.urn in inventory.pods for each in sources) > 1
        if is_shared:
            holdings[ResourceUsage(f"{group.name} ({group.gpu})", (group.name,), group)] = sources
        else:
            holdings[ResourceUsage(first.urn, (group.name, first.name), group)] = sources
    return holdings


def _note_on_state(stack: StackInputs, sources: Iterable[Resource]) -> str:
    left = sorted({each.name for each in sources if each.urn not in stack.inventory.resources})
    if not left:
        return ""
    return (
        f" That includes what the state holds and this run may leave there: {listed(left)}. "
        "Run without --target, --exclude and --skip-preview, or remove that first."
    )


RULES = (
    ResourceRule(
        "gpu-quota",
        "Peak GPUs must stay within the limits.",
        partial(_with_those_before, _gpu_limit),
    ),
    ResourceRule(
        "monthly-cost",
        "A month at peak must stay under the ceiling.",
        partial(_with_those_before, _cost_limit),
    ),
    StackRule(
        "gpu-quota-pods",
        "The whole stack must fit the GPU limits, with the pods that none of its pools serves.",
        partial(_in_all, _gpu_limit),
    ),
    StackRule(
        "monthly-cost-pods",
        "The whole stack must stay under the ceiling, with the pods that none of its pools serves.",
        partial(_in_all, _cost_limit),
    ),
    StackRule(
        "gpu-quota-live",
        "Peak GPUs must fit the project's quota and reservations.",
        live_quota,
        enabled=False,
    ),
)
