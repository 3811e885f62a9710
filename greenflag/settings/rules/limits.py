"""The program's own refusal of an over-limit stack, since a policy pack can be left off."""

from collections.abc import Iterable, Iterator

from greenflag.fleet.capacity import Breach, Group, gpu_breaches
from greenflag.fleet.cost import cost_breaches
from greenflag.fleet.footprint import footprint
from greenflag.fleet.gpus import GPUS
from greenflag.fleet.zones import region_of, zones_with
from greenflag.settings.limits import RuleName, is_waived, lapse_note
from greenflag.settings.problems import Problem, key_of
from greenflag.settings.stack import Settings


def problems(settings: Settings) -> Iterator[Problem]:
    groups, limits = footprint(settings).groups, settings.limits

    def counted(rule: RuleName) -> list[Group]:
        return [group for group in groups if not is_waived(settings.waivers, rule, group.name)]

    def refuse(key: str, rule: RuleName, breaches: Iterable[Breach]) -> Iterator[Problem]:
        for breach in breaches:
            lapsed = lapse_note(settings.waivers, rule, *(group.name for group in breach.groups))
            yield Problem(f"greenflag:limits.{key}", f"{breach.message}{lapsed} ({rule})")

    yield from refuse("gpus", "gpu-quota", gpu_breaches(counted("gpu-quota"), limits.bounds))
    too_dear = cost_breaches(counted("monthly-cost"), limits.monthly_usd, settings.prices)
    yield from refuse("monthlyUsd", "monthly-cost", too_dear)
    yield from _misplaced_quotas(settings)


def _misplaced_quotas(settings: Settings) -> Iterator[Problem]:
    """A quota for a misspelt region would count nothing."""
    for index, quota in enumerate(settings.limits.quotas):
        if quota.gpu in GPUS and quota.region not in (None, settings.region):
            regions = dict.fromkeys(map(region_of, zones_with(quota.gpu)))
            if quota.region not in regions:
                yield Problem(
                    key_of(("limits", "quotas", index, "region")),
                    f"{quota.region} has no {quota.gpu}, so this quota would limit nothing. "
                    f"Choose from: {', '.join(regions)}.",
                )
