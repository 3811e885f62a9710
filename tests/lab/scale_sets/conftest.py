"""One lab for this folder: GKE's kind of GPU node, and a scale set for each size of job."""

import pytest

from lab import settings
from tests.support.lab import start_stack

SMALL_DISK = "/var/small-disk"


@pytest.fixture(scope="package")
def shared_stack():
    with start_stack() as deployed:
        deployed.cluster = deployed.lab.add_cluster("lab", {"cpu-node": None, "gpu-node": "gke"})
        deployed.node = deployed.cluster.nodes["gpu-node"]
        deployed.node.box.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=600m", "-", SMALL_DISK)
        small = {"cachePath": SMALL_DISK, "keepFreePercent": 25}
        pools = {
            "b200": settings.pool(deployed.cluster, "gpu-node"),
            "small-disk": settings.pool(deployed.cluster, "gpu-node", **small),
        }
        runners = {f"x{n}": {"pool": "b200", "gpus": n, "max": 8 // n} for n in (1, 2, 4, 8)}
        deployed.up(
            {"lab": deployed.cluster.api}, pools, {**runners, "small-disk": {"pool": "small-disk"}}
        )
        yield deployed


@pytest.fixture
def deployed(shared_stack):
    """Yields the shared stack, and afterwards clears injected faults and cancels its runs."""
    yield shared_stack
    lab = shared_stack.lab
    lab.registry.stall = None
    for service in (lab.registry, lab.github, lab.chat):
        service.faults.clear()
    for run in lab.actions.runs:
        lab.actions.cancel(run)
