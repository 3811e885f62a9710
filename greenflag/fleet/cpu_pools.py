"""The CPU node pools of the stack's own cluster."""

from dataclasses import dataclass

from greenflag.settings.stack import Settings

ROLE_LABEL = "greenflag.dev/role"
"""On every node of the stack's cluster: `system`, `build`, `release` or `gpu`.

Build and release nodes carry it as a NoSchedule taint too.
"""
POOL_LABEL = "greenflag.dev/pool"
"""On GPU nodes: the pool's name in the settings."""


@dataclass(frozen=True)
class CpuPool:
    machine_type: str
    min_nodes: int
    max_nodes: int
    disk_gb: int
    local_ssds: int = 0


def cpu_pools(settings: Settings) -> dict[str, CpuPool]:
    """By role. Release runners stay off the system nodes, which hold the App key."""
    if not settings.gke_pools:
        return {}
    builders = settings.builders
    always_on = int(any(pool.min_nodes for pool in settings.gke_pools.values()))
    warm_builders = always_on if builders.min_nodes is None else builders.min_nodes
    return {
        "system": CpuPool("e2-standard-4", 1, 3, 50),
        "build": CpuPool(builders.machine_type, warm_builders, builders.max_nodes, 100, 4),
        "release": CpuPool("e2-standard-2", always_on, 2, 50),
    }


def cpu_zones(settings: Settings) -> tuple[str, ...]:
    """Not the GPU pools' zones, so that a change to those moves no other node."""
    return settings.cluster.zones or (f"{settings.region}-b", f"{settings.region}-c")
