"""Runners that could never start, and names that would meet in a cluster or on GitHub."""

from collections.abc import Iterator, Mapping

from pydantic.alias_generators import to_camel

from greenflag.settings.pools import ExistingPool, GkePool, Pool
from greenflag.settings.problems import Problem, key_of
from greenflag.settings.runners import Runner
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.sizing import gpu_units_per_node
from greenflag.stack.fleet.topology import RunnerNamespace, runner_namespace_of, topology

ONE_A_RUNNER = ("gpu", "sharing", "device_plugin", "resource", "runtime_class", "cache_path")
"""What shapes a pod, which is made before anyone knows which of its pools it will land in."""
ONE_A_NAMESPACE = (
    *("pull_secret", "builder_labels", "trusted_labels", "allow_shared_nodes"),
    *("keep_caches", "quota"),
)
HOSTNAME = "kubernetes.io/hostname"

Found = Iterator[tuple[str, str]]
"""A key within a runner or pool, and its problem."""


def problems(settings: Settings) -> Iterator[Problem]:
    for name, runner in settings.runners.items():
        found = [
            *_counts(runner),
            *_pools(settings, runner),
            *_cap(settings, runner),
            *_room(settings, name),
            *_serves(settings, name),
        ]
        yield from (Problem(key_of(("runners", name, key)), message) for key, message in found)
        if name in ("broker", "release", *(f"build-{engine}" for engine in settings.engines)):
            message = "is the name of one of the stack's own runners or services. Rename it."
            yield Problem(key_of(("runners", name)), message)
    firsts: dict[str, str] = {}
    for name, pool in sorted(settings.existing_pools.items()):
        first = firsts.setdefault(runner_namespace_of(settings, pool).name, name)
        found = [*_namespace(settings, pool, first), *_existing(settings, pool), *_trust(pool)]
        yield from (Problem(key_of(("pools", name, key)), message) for key, message in found)
    yield from _builders_cache(settings)
    if (least := settings.builders.min_nodes or 0) > (most := settings.builders.max_nodes):
        message = f"is {least}, over maxNodes of {most}. Lower it."
        yield Problem("greenflag:builders.minNodes", message)


def _counts(runner: Runner) -> Found:
    if runner.mode == "deployment":
        for key in ("min", "warm"):
            if getattr(runner, key):
                yield key, "is for scale sets: a Deployment always runs `max` pods. Remove it."
    elif runner.min > runner.max:
        yield "min", f"is {runner.min}, over max of {runner.max}. Lower it."
    elif runner.warm and not runner.min < runner.warm.runners <= runner.max:
        yield (
            "warm",
            f"keeps {runner.warm.runners} runners. "
            f"Give more than min ({runner.min}), and at most max ({runner.max}).",
        )


def _pools(settings: Settings, runner: Runner) -> Found:
    if len(set(runner.pool)) < len(runner.pool):
        yield "pool", "lists a pool twice. List each once."
    first = settings.pools[runner.pool[0]]
    for name in runner.pool:
        pool = settings.pools[name]
        if runner_namespace_of(settings, pool) != runner_namespace_of(settings, first):
            yield (
                "pool",
                f"lists {name}, which is in another cluster or namespace than {runner.pool[0]}. "
                "Give it a runner of its own, with `serves`.",
            )
        elif keys := _differing(first, pool, ONE_A_RUNNER):
            yield "pool", f"lists {name} and {runner.pool[0]}, which differ in {keys}. Match them."
        if pool.sharing and runner.gpus > 1:
            yield "gpus", f"is {runner.gpus}, but {name} gives each job one share of a GPU. Set 1."
        elif runner.gpus > (most := gpu_units_per_node(pool)):
            yield (
                "gpus",
                f"is {runner.gpus}, but a node of {name} has {most}, and a job runs on one node. "
                "Lower it, or raise the pool's gpusPerNode.",
            )


def _cap(settings: Settings, runner: Runner) -> Found:
    """Pods past what the pools can grow to would take jobs from GitHub and then only wait."""
    pools = [pool for name in runner.pool if isinstance(pool := settings.pools[name], GkePool)]
    if pools and all(runner.gpus <= gpu_units_per_node(pool) for pool in pools):
        room = sum(pool.max_nodes * (gpu_units_per_node(pool) // runner.gpus) for pool in pools)
        if runner.max > room:
            yield "max", f"is {runner.max}, and its pools hold {room}. Lower it, or raise maxNodes."


def _room(settings: Settings, name: str) -> Found:
    """Runners that are always up keep their GPUs, and could leave this one waiting for ever."""
    runner = settings.runners[name]
    pool = settings.pools[runner.pool[0]]
    nodes = pool.max_nodes if isinstance(pool, GkePool) else int(bool(pool.node))
    if len(runner.pool) > 1 or not nodes or runner.gpus > gpu_units_per_node(pool):
        return
    held = {
        other: each.gpus * (each.max if each.mode == "deployment" else each.min)
        for other, each in settings.runners.items()
        if each.pool == runner.pool
    }
    needed = max(held.pop(name), runner.gpus if runner.max else 0)
    if needed > (left := max(nodes * gpu_units_per_node(pool) - sum(held.values()), 0)):
        others = ", ".join(other for other, count in held.items() if count)
        beside = f" beside the idle runners of {others}" if others else ""
        yield (
            "pool",
            f"has room for {left} GPUs{beside}, and this runner needs {needed} at once. "
            "Keep fewer runners up, or add nodes.",
        )


def _serves(settings: Settings, name: str) -> Found:
    runner = settings.runners[name]
    if (target := settings.runners.get(runner.serves or "")) is None:
        return

    def site(other: str) -> RunnerNamespace:
        return runner_namespace_of(settings, settings.pool_of(other))

    pool, original = settings.pool_of(name), settings.pools[target.pool[0]]
    peers = [other for other in settings.runners if settings.label(other) == settings.label(name)]
    if target.serves:
        yield "serves", f"names {runner.serves}, which has no label of its own. Name one that has."
    elif twins := [other for other in peers if other != name and site(other) == site(name)]:
        yield (
            "serves",
            f"puts one label twice in a namespace, with {twins[0]}. "
            "List both pools in one runner instead.",
        )
    elif runner.gpus != target.gpus or _differing(pool, original, ("gpu", "sharing")):
        yield (
            "serves",
            f"names {runner.serves}, whose GPUs differ. A job may land on either, so match "
            "their gpus, and their pools' gpu and sharing.",
        )


def _namespace(settings: Settings, pool: ExistingPool, first_name: str) -> Found:
    first = settings.pools[first_name]
    if runner_namespace_of(settings, pool) != runner_namespace_of(settings, first):
        yield "context", f"would share a runner group's name with {first_name}. Rename the context."
    elif keys := _differing(first, pool, ONE_A_NAMESPACE):
        yield "namespace", f"is also that of {first_name}, which differs in {keys}. Match them."


def _existing(settings: Settings, pool: ExistingPool) -> Found:
    # A stack with no registry at all is told so elsewhere, and GKE's nodes have an account.
    has_login = settings.registry or pool.pull_secret or pool.device_plugin == "gke"
    if settings.gke_pools and not has_login:
        yield (
            "pullSecret",
            "is missing, and the stack keeps no key for Artifact Registry. Name a Secret in the "
            f"namespace that can read {settings.names.support_repository}, "
            "or set greenflag:registry.",
        )


def _trust(pool: ExistingPool) -> Found:
    """Refuses settings that contradict `trustedLabels`."""
    if not pool.trusted_labels:
        return
    if pool.allow_shared_nodes:
        yield "allowSharedNodes", "has no effect beside trustedLabels. Remove one of them."
    choices: dict[str, Mapping[str, str | None]] = {
        "node": {HOSTNAME: pool.node},
        "labels": pool.labels,
        "builderLabels": pool.builder_labels,
    }
    for key, labels in choices.items():
        if pool.trusted_labels.items() <= labels.items():
            yield key, "chooses only trusted nodes, which privileged pods avoid. Change it."


def _builders_cache(settings: Settings) -> Iterator[Problem]:
    """Builders take the pools' `cachePath`, so there must be just one to take."""
    if settings.builders.cache_path:
        return
    for site, sets in topology(settings).items():
        pools = settings.existing_pools.values()
        paths = {pool.cache_path for pool in pools if runner_namespace_of(settings, pool) == site}
        if len(paths) > 1 and any(runners.role == "build" for runners in sets):
            yield Problem(
                "greenflag:builders.cachePath",
                f"is missing, and the pools in namespace {site.namespace} differ in theirs. "
                f"Give the builders' folder, such as one of: {', '.join(sorted(paths))}.",
            )


def _differing(one: Pool, other: Pool, fields: tuple[str, ...]) -> str:
    differ = [name for name in fields if getattr(one, name, None) != getattr(other, name, None)]
    return ", ".join(map(to_camel, differ))
