"""One lab for this folder: GKE's kind of GPU node, and a scale set for each size of job."""

import pytest

from lab import settings
from tests.support.lab import start_site

SMALL_DISK = "/var/small-disk"


@pytest.fixture(scope="package")
def shared_site():
    with start_site() as site:
        site.cluster = site.lab.add_cluster("lab", {"cpu-node": None, "gpu-node": "gke"})
        site.node = site.cluster.nodes["gpu-node"]
        site.node.box.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=600m", "-", SMALL_DISK)
        small = {"cachePath": SMALL_DISK, "keepFreePercent": 25}
        pools = {
            "b200": settings.pool(site.cluster, "gpu-node"),
            "small-disk": settings.pool(site.cluster, "gpu-node", **small),
        }
        runners = {f"x{n}": {"pool": "b200", "gpus": n, "max": 8 // n} for n in (1, 2, 4, 8)}
        site.up({"lab": site.cluster.api}, pools, {**runners, "small-disk": {"pool": "small-disk"}})
        yield site


@pytest.fixture
def site(shared_site):
    """After a scenario that failed, the next one still meets a quiet lab."""
    yield shared_site
    lab = shared_site.lab
    lab.registry.stall = None
    for service in (lab.registry, lab.github, lab.chat):
        service.faults.clear()
    for run in lab.actions.runs:
        lab.actions.cancel(run)
