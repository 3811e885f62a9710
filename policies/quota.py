"""The rules that limit peak GPUs and monthly cost, as running totals and for the whole stack."""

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


def _gpu_limit(stack: StackInputs, usages: Iterable[ResourceUsage]) -> Iterable[ResourceViolation]:
    return unwaived_gpu_violations(usages, stack.quotas, stack.policy_config.waivers)


def _cost_limit(stack: StackInputs, usages: Iterable[ResourceUsage]) -> Iterable[ResourceViolation]:
    return unwaived_cost_violations(
        usages, stack.monthly_usd, stack.policy_config.prices, stack.policy_config.waivers
    )


def _check_running_total(limit: Limit, resource: Resource, stack: StackInputs) -> Iterator[str]:
    """Refuses the resource that takes a total over its limit."""
    if not stack.inventory.affects_totals(resource):
        return
    deployed = stack.deployed
    is_change = deployed and resource.urn in deployed.changed
    inventory = deployed.inventory if deployed and is_change else stack.inventory
    # A pod may come before its pool, so pods wait for the stack rule, unless that comes too late.
    with_unscheduled = bool(deployed and deployed.skips_preview and is_change)
    for sources, message in _violations(limit, stack, inventory, with_unscheduled):
        if resource in sources:
            stack.reported.add(message)
            yield message + _note_on_state(stack, sources)


def _check_stack_total(limit: Limit, stack: StackInputs) -> Iterator[tuple[Resource, str]]:
    """Refuses what only the whole stack shows, such as pods that none of its pools serves."""
    deployed = stack.deployed
    inventory = deployed.inventory if deployed and deployed.is_partial else stack.inventory
    for sources, message in _violations(limit, stack, inventory, with_unscheduled=True):
        if message not in stack.reported:
            yield sources[-1], message + _note_on_state(stack, sources)


def live_quota(stack: StackInputs) -> Iterator[tuple[Resource, str]]:
    """Compares the GPUs with each project's quota and reservations, which it reads from Google."""
    # Off by default, and its HTTP and sign-in libraries would slow every other preview.
    from greenflag.audit.live_quota import shortfalls
    from greenflag.clients.google.api import GoogleApi

    sources = _usages(stack.inventory, with_unscheduled=False)
    waivers = [waiver for waiver in stack.policy_config.waivers if waiver.rule == "gpu-quota-live"]
    counted, refusals = without_waived_gpus(sources, waivers)
    yield from ((sources[usages[-1]][0], message) for usages, message in refusals)

    by_project: dict[str, dict[NodeGroup, Resource]] = {}
    for usage in counted:
        resource = sources[usage][0]
        if usage.group and not usage.group.is_external:
            name = known(resource.props, "project") or known(resource.provider, "project")
            name = str(name or stack.config.get("gcp:project"))
            by_project.setdefault(name, {})[usage.group] = resource
    for name, groups in by_project.items():
        try:
            for violation in shortfalls(GoogleApi(stack.config, name), groups):
                yield groups[violation.groups[0]], violation.message
        except GreenflagError as error:
            yield next(iter(groups.values())), str(error)


def _violations(
    limit: Limit, stack: StackInputs, inventory: Inventory, with_unscheduled: bool
) -> Iterator[tuple[list[Resource], str]]:
    sources = _usages(inventory, with_unscheduled)
    for usages, message in limit(stack, sources):
        yield [resource for usage in usages for resource in sources[usage]], message


def _usages(inventory: Inventory, with_unscheduled: bool) -> Sources:
    """Returns the inventory's groups and uncountable resources, each with its source resources."""
    groups = inventory.groups()
    reasons = {inventory.resources[urn]: reason for urn, reason in inventory.uncountable.items()}
    if with_unscheduled:
        groups |= inventory.demand.unscheduled.groups
        reasons |= inventory.demand.unscheduled.uncountable

    usages = {ResourceUsage(r.urn, (r.name,), None, reason): [r] for r, reason in reasons.items()}
    for group, sources in groups.items():
        first = sources[0]
        # The runner sets of one existing pool are waived as that pool, as in the program.
        is_shared = group.is_external and sum(each.urn in inventory.pods for each in sources) > 1
        if is_shared:
            usages[ResourceUsage(f"{group.name} ({group.gpu})", (group.name,), group)] = sources
        else:
            usages[ResourceUsage(first.urn, (group.name, first.name), group)] = sources
    return usages


def _note_on_state(stack: StackInputs, sources: Iterable[Resource]) -> str:
    """Returns a sentence that names the counted resources that are only in the state, if any."""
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
        partial(_check_running_total, _gpu_limit),
    ),
    ResourceRule(
        "monthly-cost",
        "A month at peak must stay under the ceiling.",
        partial(_check_running_total, _cost_limit),
    ),
    StackRule(
        "gpu-quota-pods",
        "The whole stack must fit the GPU limits, with the pods that none of its pools serves.",
        partial(_check_stack_total, _gpu_limit),
    ),
    StackRule(
        "monthly-cost-pods",
        "The whole stack must stay under the ceiling, with the pods that none of its pools serves.",
        partial(_check_stack_total, _cost_limit),
    ),
    StackRule(
        "gpu-quota-live",
        "Peak GPUs must fit the project's quota and reservations.",
        live_quota,
        enabled=False,
    ),
)
