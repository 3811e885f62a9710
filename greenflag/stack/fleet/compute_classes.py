"""Pools in order of preference, as GKE's custom compute classes.

A node pool joins a class by a label and a taint of one key, so it can be in one class only.
"""

from greenflag.settings.stack import Settings

CLASS_LABEL = "cloud.google.com/compute-class"


def compute_classes(settings: Settings) -> dict[str, tuple[str, ...]]:
    """Each class's pools in order. Its name survives a change to any but its first pool."""
    return {
        settings.names.of(runner.pool[0]): runner.pool
        for runner in settings.runners.values()
        if len(runner.pool) > 1 and runner.pool[0] in settings.gke_pools
    }


def compute_class_of(settings: Settings, pool: str) -> str | None:
    return next((name for name, pools in compute_classes(settings).items() if pool in pools), None)
