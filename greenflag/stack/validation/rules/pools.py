"""What Google would refuse in a pool, and names that would meet in the project."""

from collections.abc import Iterator
from typing import get_args

from greenflag.hardware.gpus import GPUS
from greenflag.hardware.zones import AS_OF, region_of, zones_with
from greenflag.names import Repository
from greenflag.settings.base import suggest
from greenflag.settings.cloud import EVERY_ENGINE
from greenflag.settings.gke_pools import BasePool, GkePool
from greenflag.settings.problems import Problem, key_of
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.cpu_pools import BUILDER_MACHINES, cpu_pools

Found = Iterator[tuple[str, str]]
"""A key within a pool, and its problem."""


def problems(settings: Settings) -> Iterator[Problem]:
    for name, pool in settings.pools.items():
        found = list(_sharing(pool))
        if isinstance(pool, GkePool):
            found += [*_zones(pool, settings.region), *_capacity(pool)]
        yield from (Problem(key_of(("pools", name, key)), message) for key, message in found)
    if settings.gke_pools:
        yield from _cpu_pools(settings)
        yield from _preferences(settings)
    yield from _repositories(settings)
    yield from _audiences(settings)


def _sharing(pool: BasePool) -> Found:
    """Every model allows time-slicing and MPS."""
    profile, offered = pool.sharing and pool.sharing.profile, GPUS[pool.gpu].mig_slices
    if profile and not offered:
        yield "sharing", f"{pool.gpu} has no MIG. Use time-slicing or mps."
    elif profile and profile not in offered:
        yield "sharing", f"{pool.gpu} has no profile {profile}. Choose from: {', '.join(offered)}."


def _zones(pool: GkePool, region: str | None) -> Found:
    offered = zones_with(pool.gpu)
    for zone in pool.zones:
        if region and region_of(zone) != region:
            yield "zones", _outside(zone, region)
        elif pool.check_zones and zone not in offered:
            near = [each for each in offered if region_of(each) == region_of(zone)]
            regions = dict.fromkeys(map(region_of, offered))
            remedy = f"Use {', '.join(near)}" if near else f"Move to one of {', '.join(regions)}"
            yield (
                "zones",
                f"{zone} has no {pool.gpu}. {remedy}, "
                f"or set checkZones: false if Google added it after {AS_OF}.",
            )


def _outside(zone: str, region: str) -> str:
    return f"{zone} is outside gcp:region, {region}. Change one of them: a cluster has one region."


def _capacity(pool: GkePool) -> Found:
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


def _cpu_pools(settings: Settings) -> Iterator[Problem]:
    for name in sorted(settings.gke_pools.keys() & cpu_pools(settings).keys()):
        message = f"has the name of the cluster's own {name} pool. Rename it."
        yield Problem(key_of(("pools", name)), message)
    for zone in settings.cluster.zones or ():
        if settings.region and region_of(zone) != settings.region:
            yield Problem("greenflag:cluster.zones", _outside(zone, settings.region))
    if (machine := settings.builders.machine_type) not in BUILDER_MACHINES:
        yield Problem(
            "greenflag:builders.machineType",
            f"{machine} is not among the x86 machine types with local SSDs for the caches: n2, "
            f"n2d, c2, c2d, and c3 and c3d with -lssd. {suggest(machine, BUILDER_MACHINES)}",
        )


def _preferences(settings: Settings) -> Iterator[Problem]:
    """A node pool can be in one compute class only."""
    listed_by: dict[str, str] = {}
    for name, runner in sorted(settings.runners.items()):
        for pool in runner.pool if len(runner.pool) > 1 else ():
            first = listed_by.setdefault(pool, name)
            if pool in settings.gke_pools and settings.runners[first].pool != runner.pool:
                yield Problem(
                    key_of(("runners", name, "pool")),
                    f"lists {pool}, which {first} has in another list, and GKE keeps one order "
                    "of preference for a pool. Give both the same list, or one a single pool.",
                )


def _repositories(settings: Settings) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for engine in sorted(settings.engines):
        for kind in get_args(Repository):
            repository = settings.names.repository(engine, kind)
            if (first := owners.setdefault(repository, engine)) != engine:
                message = f"would share the image repository {repository} with {first}. Rename it."
                yield Problem(key_of(("engines", engine)), message)


def _audiences(settings: Settings) -> Iterator[Problem]:
    """Readers and alert addresses must get what was meant for them, and no more."""
    if settings.registry and settings.releases.readers:
        yield Problem(
            "greenflag:releases.readers",
            "applies to Artifact Registry only. Remove it, and grant access in your own registry.",
        )
    if EVERY_ENGINE in settings.engines:
        message = "is the word for every engine in greenflag:releases.readers. Rename the engine."
        yield Problem(key_of(("engines", EVERY_ENGINE)), message)
    if settings.alerts.emails and settings.existing_pools and not settings.gke_pools:
        yield Problem(
            "greenflag:alerts.emails",
            "would get nothing: only the stack's own GKE cluster is monitored. Remove it.",
        )
