"""Pools: GPU nodes, either in the stack's own GKE cluster or in someone else's cluster."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from greenflag.fleet.gpus import GPUS, Capacity, Machine
from greenflag.settings.base import Amount, Count, GpuName, Model, Positive, Text, one_or_many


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


class ExistingPool(BasePool):
    """Nodes of a cluster that the stack does not own."""

    context: str
    """The kubeconfig context of the cluster."""
    namespace: Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")]
    """An existing namespace that allows privileged pods and host paths."""
    node: str | None = None
    """Pins the runners to the node of this name."""
    labels: dict[str, Text] = Field(default_factory=dict)
    """Chooses nodes by label."""
    gpus_per_node: Positive = 8
    """GPUs in each node."""
    device_plugin: Literal["nvidia", "gke"] = "nvidia"
    """How GPUs reach a pod: NVIDIA's plugin and container toolkit, or GKE's driver folder."""
    pull_secret: str | None = None
    """An existing Secret that can pull the runner images. By default the stack makes one."""
    usd_per_gpu_hour: Amount = 0
    """What the cluster's owner charges, for the cost report."""


def _kind(pool: Any) -> str:
    fields = pool if isinstance(pool, dict) else getattr(pool, "__dict__", {})
    return "ExistingPool" if {"context", "namespace"} & set(fields) else "GkePool"


# Each tag is its class's name, by which error messages find the keys that a pool may have.
Pool = Annotated[
    Annotated[GkePool, Tag("GkePool")] | Annotated[ExistingPool, Tag("ExistingPool")],
    Discriminator(_kind),
]
