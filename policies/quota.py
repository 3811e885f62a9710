"""Peak GPUs and monthly cost. Each resource is judged together with all that came before it."""

from collections.abc import Iterable, Iterator

from greenflag.errors import GreenflagError
from greenflag.fleet.capacity import Breach, Group, gpu_breaches
from greenflag.fleet.cost import cost_breaches
from greenflag.resources.inventory import is_rented
from greenflag.resources.model import Resource, known
from greenflag.settings.limits import RuleName, lapse_note

from .rule import ResourceRule, Stack, StackRule

Sources = dict[Group, list[Resource]]
UNCOUNTABLE = "Its GPUs cannot be counted: "


def gpu_quota(resource: Resource, stack: Stack) -> Iterator[str]:
    if reason := stack.inventory.uncountable.get(resource.urn):
        yield UNCOUNTABLE + reason
    if groups := _counted_with(resource, stack, "gpu-quota"):
        yield from _own(resource, stack, "gpu-quota", groups, gpu_breaches(groups, stack.bounds))


def monthly_cost(resource: Resource, stack: Stack) -> Iterator[str]:
    if groups := _counted_with(resource, stack, "monthly-cost"):
        breaches = cost_breaches(groups, stack.ceiling, stack.terms.prices)
        yield from _own(resource, stack, "monthly-cost", groups, breaches)


def pods_outside_pools(stack: Stack) -> Iterator[tuple[Resource, str]]:
    """Only the whole stack shows which those are."""
    counted, reasons = stack.inventory.strays()
    yield from ((resource, UNCOUNTABLE + reason) for resource, reason in reasons.items())
    strays = {g: r for g, r in counted.items() if not stack.waives("gpu-quota-pods", r.name, r.urn)}
    for breach in gpu_breaches([*_counted(stack, "gpu-quota"), *strays], stack.bounds):
        yield from ((strays[group], breach.message) for group in breach.groups if group in strays)


def live_quota(stack: Stack) -> Iterator[tuple[Resource, str]]:
    # Off by default, and its HTTP and sign-in libraries would slow every other preview.
    from greenflag.services.google_api import GoogleApi
    from greenflag.services.quota import shortfalls

    by_project: dict[str, Sources] = {}
    for group, (resource, *_) in _counted(stack, "gpu-quota-live").items():
        if group.peak_gpus and group.rent is None:
            name = known(resource.props, "project") or known(resource.provider, "project")
            name = str(name or stack.config.get("gcp:project"))
            by_project.setdefault(name, {})[group] = [resource]
    for name, groups in by_project.items():
        try:
            for breach in shortfalls(GoogleApi(stack.config, name), groups):
                yield groups[breach.groups[0]][0], breach.message
        except GreenflagError as error:
            yield next(iter(groups.values()))[0], str(error)


def _counted(stack: Stack, rule: RuleName) -> Sources:
    """A waived group leaves the count, exactly as in the program."""
    return {
        group: sources
        for group, sources in stack.inventory.groups().items()
        if not stack.waives(rule, group.name)
        and not all(stack.waives(rule, each.name, each.urn) for each in sources)
    }


def _counted_with(resource: Resource, stack: Stack, rule: RuleName) -> Sources:
    """Empty for the many resources that add no node and no GPU."""
    nodes, pods = stack.inventory.nodes, stack.inventory.pods.get(resource.urn)
    adds = (pods and is_rented(pods)) or any(each.resource is resource for each in nodes)
    return _counted(stack, rule) if adds else {}


def _own(
    resource: Resource, stack: Stack, rule: RuleName, groups: Sources, breaches: Iterable[Breach]
) -> Iterator[str]:
    for breach in breaches:
        if any(resource in groups[group] for group in breach.groups):
            others = {group.name for group in breach.groups} - {resource.name}
            yield breach.message + lapse_note(stack.terms.waivers, rule, *others)


RULES = (
    ResourceRule("gpu-quota", "Peak GPUs must stay within the limits.", gpu_quota),
    ResourceRule("monthly-cost", "A month at peak must stay under the ceiling.", monthly_cost),
    StackRule(
        "gpu-quota-pods",
        "Pods that take GPUs outside the stack's pools must fit the limits too.",
        pods_outside_pools,
    ),
    StackRule(
        "gpu-quota-live",
        "Peak GPUs must fit the project's quota and reservations.",
        live_quota,
        enabled=False,
    ),
)
