"""The CPU and memory that a GKE node has left for pods."""

from typing import NamedTuple

MIB_PER_GIB = 1024

# GKE's reservations: (size of the band, share reserved), from the first core or GiB upwards.
CPU_BANDS = ((1, 0.06), (1, 0.01), (2, 0.005), (float("inf"), 0.0025))
MEMORY_BANDS = ((4, 0.25), (4, 0.20), (8, 0.10), (112, 0.06), (float("inf"), 0.02))
EVICTION_MIB = 100
KERNEL_SHARE = 0.025
"""A node reports about 2% less memory than its machine type has."""


class Allocatable(NamedTuple):
    """The CPU and memory that pods can request on one node."""

    millicpus: int
    memory_mib: int


def node_allocatable(cpus: int, memory_gb: float) -> Allocatable:
    """Returns Kubernetes' "allocatable" for a node of this shape. DaemonSets come out of it."""
    free_cpus = cpus - _reserved(cpus, CPU_BANDS)
    free_gib = memory_gb * (1 - KERNEL_SHARE) - _reserved(memory_gb, MEMORY_BANDS)
    return Allocatable(int(free_cpus * 1000), int(free_gib * MIB_PER_GIB) - EVICTION_MIB)


def _reserved(amount: float, bands: tuple[tuple[float, float], ...]) -> float:
    total = 0.0
    for size, share in bands:
        total += min(amount, size) * share
        amount = max(amount - size, 0)
    return total
