"""Pools that the stack creates in its own GKE cluster, and what every pool has in common."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from greenflag.fleet.gpus import GPUS, Capacity, Machine
from greenflag.settings.base import Count, GpuName, Model, Positive, one_or_many


class Sharing(Model):
    strategy: Literal["mig", "time-slicing", "mps"]
    """How one GPU is divided."""
    profile: str | None = None
    """For `mig`: the slice, such as `1g.23gb`."""
    clients: Positive | None = None
    """For `time-slicing` and `mps`: jobs on one GPU at a time."""


class BasePool(Model):
    gpu: GpuName
    """The GPU model."""
    sharing: Sharing | None = None
    """Divides each GPU between jobs. Jobs get whole GPUs by default."""


class GkePool(BasePool):
    """Nodes that the stack creates in its own GKE cluster."""

    zones: Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(one_or_many)]
    """Zones of `gcp:region` that have this GPU."""
    capacity: Capacity = "on-demand"
    """How the nodes are bought."""
    reservation: str | None = None
    """For `capacity: reservation`: its name, or `projects/P/reservations/N`."""
    min_nodes: Count = 0
    """Nodes that are always up, over all zones."""
    max_nodes: Count = 1
    """The most nodes, over all zones."""
    gpus_per_node: Positive | None = None
    """Chooses the machine type, where a GPU has several."""

    @property
    def machine(self) -> Machine:
        machine = GPUS[self.gpu].machine(self.gpus_per_node)
        assert machine, "validation refuses a GPU count that no machine has"
        return machine
