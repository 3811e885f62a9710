"""Turns each runner's list of pools into a GKE compute class, which ranks them for scale-up."""

from greenflag.settings.stack import Settings


def compute_classes(settings: Settings) -> dict[str, tuple[str, ...]]:
    """Returns each class's pools in order. A class is named after its first pool only."""
    return {
        settings.names.of(runner.pool[0]): runner.pool
        for runner in settings.runners.values()
        if len(runner.pool) > 1 and runner.pool[0] in settings.gke_pools
    }


def compute_class_of(settings: Settings, pool: str) -> str | None:
    """Returns the name of the class that the pool is in, if any."""
    return next((name for name, pools in compute_classes(settings).items() if pool in pools), None)
