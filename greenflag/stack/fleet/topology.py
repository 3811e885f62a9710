"""Which runners live where: those in the settings, and the builders and release runners."""

from dataclasses import dataclass
from typing import Literal

from greenflag.names import fit, slug
from greenflag.settings.pools import ExistingPool, Pool
from greenflag.settings.runners import Mode, Warm
from greenflag.settings.stack import Settings

RunnerRole = Literal["gpu", "build", "release"]


@dataclass(frozen=True)
class RunnerNamespace:
    """One namespace of one cluster. Each has a runner group of its own."""

    name: str
    namespace: str
    context: str | None
    """None in the stack's own GKE cluster."""


@dataclass(frozen=True)
class RunnerSetSpec:
    """Identical runner pods: one scale set or one Deployment."""

    name: str
    """Unique in its site."""
    label: str
    role: RunnerRole
    mode: Mode
    max: int
    min: int = 0
    gpus: int = 0
    pools: tuple[str, ...] = ()
    engine: str | None = None
    warm: Warm | None = None


def runner_namespace_of(settings: Settings, pool: Pool) -> RunnerNamespace:
    if isinstance(pool, ExistingPool):
        return RunnerNamespace(
            fit(slug(f"{pool.context}-{pool.namespace}"), 40), pool.namespace, pool.context
        )
    return RunnerNamespace("gke", settings.names.of("runners"), None)


def topology(settings: Settings) -> dict[RunnerNamespace, list[RunnerSetSpec]]:
    sites: dict[RunnerNamespace, list[RunnerSetSpec]] = {}
    for name, runner in sorted(settings.runners.items()):
        sites.setdefault(runner_namespace_of(settings, settings.pool_of(name)), []).append(
            RunnerSetSpec(
                name,
                settings.label(name),
                "gpu",
                runner.mode,
                runner.max,
                runner.min,
                runner.gpus,
                runner.pool,
                warm=runner.warm,
            )
        )
    for pool in settings.gke_pools.values():
        sites.setdefault(runner_namespace_of(settings, pool), [])

    # A site that stands in for another must also build and release while that one is down.
    shared = {settings.label(name) for name, runner in settings.runners.items() if runner.serves}
    for site, sets in sites.items():
        if site.context is None or not settings.gke_pools or shared & {s.label for s in sets}:
            sets.extend(_support(settings, "deployment" if site.context else "scale-set"))
    return sites


def _support(settings: Settings, mode: Mode) -> list[RunnerSetSpec]:
    names, most = settings.names, settings.builders.max
    builders = [
        RunnerSetSpec(f"build-{name}", names.builder_label(name), "build", mode, most, engine=name)
        for name, engine in sorted(settings.engines.items())
        if engine.build_on is None
    ]
    releasers = 1 if mode == "deployment" else 4
    return [*builders, RunnerSetSpec("release", names.release_label, "release", mode, releasers)]
