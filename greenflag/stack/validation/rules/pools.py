"""Rules for one pool: the sharing, zones and capacity types that Google offers for its GPU."""

from collections.abc import Iterator

from greenflag.hardware.gpus import GPUS
from greenflag.hardware.zones import AS_OF, region_of, regions_with, zones_with
from greenflag.settings.pools import BasePool, GkePool
from greenflag.settings.problems import Problem, key_of
from greenflag.settings.stack import Settings
from greenflag.stack.validation.runner_sets import KeyProblems


def problems(settings: Settings) -> Iterator[Problem]:
    for name, pool in settings.pools.items():
        for key, message in pool_problems(pool, settings.region):
            yield Problem(key_of(("pools", name, key)), message)


def pool_problems(pool: BasePool, region: str | None) -> KeyProblems:
    """Checks one pool by itself. With no `region`, its zones may be in any."""
    yield from _sharing(pool)
    if isinstance(pool, GkePool):
        yield from _zones(pool, region)
        yield from _capacity(pool)


def _sharing(pool: BasePool) -> KeyProblems:
    """Checks the MIG profile. Every GPU model allows time-slicing and MPS."""
    profile, offered = pool.sharing and pool.sharing.profile, GPUS[pool.gpu].mig_slices
    if profile and not offered:
        yield "sharing", f"{pool.gpu} has no MIG. Use time-slicing or mps."
    elif profile and profile not in offered:
        yield "sharing", f"{pool.gpu} has no profile {profile}. Choose from: {', '.join(offered)}."


def _zones(pool: GkePool, region: str | None) -> KeyProblems:
    offered = zones_with(pool.gpu)
    for zone in pool.zones:
        if region and region_of(zone) != region:
            yield "zones", outside_region(zone, region)
        elif pool.check_zones and zone not in offered:
            near = [each for each in offered if region_of(each) == region_of(zone)]
            regions = regions_with(pool.gpu)
            remedy = f"Use {', '.join(near)}" if near else f"Move to one of {', '.join(regions)}"
            yield (
                "zones",
                f"{zone} has no {pool.gpu}. {remedy}, "
                f"or set checkZones: false if Google added it after {AS_OF}.",
            )


def outside_region(zone: str, region: str) -> str:
    """Returns the message for a zone outside the stack's region."""
    return f"{zone} is outside gcp:region, {region}. Change one of them: a cluster has one region."


def _capacity(pool: GkePool) -> KeyProblems:
    machine, is_reserved = pool.machine, pool.capacity == "reservation"
    if pool.capacity not in machine.capacities:
        yield (
            "capacity",
            f"Google does not sell {machine.name} ({pool.gpu}) as {pool.capacity}. "
            f"Choose from: {', '.join(machine.capacities)}.",
        )
    if is_reserved and not pool.reservation:
        yield "reservation", "is missing, and capacity is reservation. Give the reservation's name."
    if pool.reservation and not is_reserved:
        yield (
            "reservation",
            f"would go unused, since capacity is {pool.capacity}. "
            "Set capacity: reservation, or remove it.",
        )
    if is_reserved and len(pool.zones) > 1:
        yield "zones", "has several, and a reservation is in one. Make a pool for each zone."
    if pool.min_nodes > pool.max_nodes:
        yield "minNodes", f"is {pool.min_nodes}, over maxNodes of {pool.max_nodes}. Lower it."
    elif pool.min_nodes and pool.capacity == "flex-start":
        yield "minNodes", "must be 0: flex-start nodes only come for a waiting job. Remove it."
