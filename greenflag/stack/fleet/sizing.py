"""What a node leaves for pods, and what each runner pod requests so that a full node still fits."""

import re
from typing import NamedTuple

from greenflag.hardware.gpus import GPUS
from greenflag.settings.pools import GkePool, Pool
from greenflag.settings.runners import MACHINE_TYPE
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.topology import RunnerSetSpec

GIB = 1024
BUILDERS_A_NODE = 2

# GKE's reservations: (size of the band, share reserved), from the first core or GiB upwards.
CPU_BANDS = ((1, 0.06), (1, 0.01), (2, 0.005), (float("inf"), 0.0025))
MEMORY_BANDS = ((4, 0.25), (4, 0.20), (8, 0.10), (112, 0.06), (float("inf"), 0.02))
EVICTION_MIB = 100
KERNEL_SHARE = 0.025
"""A node reports about 2% less memory than its machine type has."""
GB_A_CPU = {"standard": 3.75, "highmem": 6.5, "highcpu": 0.9}
"""The least among the machine families."""


class Resources(NamedTuple):
    millicpus: int
    memory_mib: int

    def times(self, count: int, over: int = 1) -> "Resources":
        return Resources(*(amount * count // over for amount in self))

    def less(self, other: "Resources") -> "Resources":
        return Resources(self.millicpus - other.millicpus, self.memory_mib - other.memory_mib)


DAEMONS = Resources(1000, 2 * GIB)
"""Room for GKE's own pods on each node: networking, logging, metrics, device plugin and DCGM."""
RELEASE_POD = Resources(100, GIB // 2)


def _reserved(amount: float, bands: tuple[tuple[float, float], ...]) -> float:
    total = 0.0
    for size, share in bands:
        total += min(amount, size) * share
        amount = max(amount - size, 0)
    return total


def allocatable(cpus: int, memory_gb: float) -> Resources:
    """What a GKE node of this shape has left for runner pods."""
    memory = memory_gb * (1 - KERNEL_SHARE) - _reserved(memory_gb, MEMORY_BANDS)
    return Resources(
        int((cpus - _reserved(cpus, CPU_BANDS)) * 1000), int(memory * GIB) - EVICTION_MIB
    ).less(DAEMONS)


def units_per_gpu(pool: Pool) -> int:
    """How many units of the GPU resource one GPU of the pool offers."""
    if pool.sharing is None:
        return 1
    return pool.sharing.clients or GPUS[pool.gpu].mig_slices.get(pool.sharing.profile or "", 1)


def gpu_units_per_node(pool: Pool) -> int:
    gpus = pool.machine.gpus if isinstance(pool, GkePool) else pool.gpus_per_node
    return gpus * units_per_gpu(pool)


def unit_share(pool: Pool) -> Resources:
    """The CPU and memory that go with one unit of the GPU resource."""
    if isinstance(pool, GkePool):
        return allocatable(pool.machine.cpus, pool.machine.memory_gb).times(
            1, gpu_units_per_node(pool)
        )
    # The shape of someone else's node is unknown, and others may use it too.
    machine = GPUS[pool.gpu].machines[0]
    cpus = pool.cpus_per_gpu or machine.cpus / machine.gpus / 3
    memory_gb = pool.memory_gb_per_gpu or machine.memory_gb / machine.gpus / 3
    return Resources(int(cpus * 1000), int(memory_gb * GIB)).times(1, units_per_gpu(pool))


def builder_share(machine_type: str) -> Resources:
    match = re.fullmatch(MACHINE_TYPE, machine_type)
    assert match, "validation refuses other machine types"
    cpus = int(match[2])
    return allocatable(cpus, cpus * GB_A_CPU[match[1]]).times(1, BUILDERS_A_NODE)


def pod_size(settings: Settings, runners: RunnerSetSpec, on_gke: bool) -> Resources:
    """The requests of one pod, sidecar included. It fits each pool that the runner lists."""
    if runners.role == "gpu":
        shares = [unit_share(settings.pools[pool]) for pool in runners.pools]
        return Resources(*map(min, zip(*shares, strict=True))).times(runners.gpus)
    if runners.role == "release":
        return RELEASE_POD
    builders = settings.builders
    if on_gke:
        return builder_share(builders.machine_type)
    return Resources(int(builders.cpus * 1000), int(builders.memory_gb * GIB))


def runner_part(pod: Resources, runners: RunnerSetSpec) -> Resources:
    """The runner container's part of a pod. The rest is the sidecar's, where containers run."""
    if runners.role == "release":
        return pod
    # On a GPU the runner also downloads weights and times the server.
    most = Resources(2000, 16 * GIB) if runners.role == "gpu" else Resources(500, 4 * GIB)
    return Resources(*map(min, pod.times(1, 4), most))


def workspace_mib(pod: Resources) -> int:
    """The disk request. Images and weights are in the node's cache, so only a checkout counts."""
    return min(pod.memory_mib // 2, 20 * GIB)
