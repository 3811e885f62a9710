"""Pools: GPU nodes, either in the stack's own GKE cluster or in someone else's cluster."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from greenflag.settings.base import Amount, Count, Positive, Text
from greenflag.settings.gke_pools import BasePool, GkePool, Sharing
from greenflag.settings.runners import CachePath

__all__ = ["ExistingPool", "GkePool", "Pool", "Sharing"]

_DNS_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"

ObjectName = Annotated[str, Field(pattern=f"^{_DNS_NAME}$")]
LabelKey = Annotated[str, Field(pattern=f"^({_DNS_NAME}/)?{_WORD}$")]
Labels = Annotated[
    dict[LabelKey, Annotated[Text, Field(pattern=f"^({_WORD})?$")]], Field(max_length=16)
]


class ExistingPool(BasePool):
    """Nodes of a cluster that the stack does not own."""

    context: Annotated[str, Field(min_length=1, max_length=253)]
    """The kubeconfig context of the cluster."""
    namespace: Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")]
    """An existing namespace that allows privileged pods and host paths."""
    node: ObjectName | None = None
    """Pins the runners to the node of this name."""
    labels: Labels = Field(default_factory=dict)
    """Chooses nodes by label."""
    taints: Annotated[tuple[LabelKey, ...], Field(max_length=16)] = ()
    """Keys of the nodes' taints. `nvidia.com/gpu` is always tolerated."""
    gpus_per_node: Annotated[Positive, Field(le=16)] = 8
    """GPUs in each node."""
    cpus_per_gpu: Annotated[Amount, Field(gt=0, le=1024)] | None = None
    """CPUs that a runner requests for each GPU. By default a third of what GKE's machine has."""
    memory_gb_per_gpu: Annotated[Amount, Field(gt=0, le=8192)] | None = None
    """GiB that a runner requests for each GPU. By default a third of what GKE's machine has."""
    device_plugin: Literal["nvidia", "gke"] = "nvidia"
    """How GPUs reach a pod: NVIDIA's plugin and container toolkit, or GKE's driver folder."""
    resource: LabelKey = "nvidia.com/gpu"
    """What the device plugin calls a GPU or slice, such as `nvidia.com/mig-1g.23gb`."""
    runtime_class: ObjectName | None = None
    """The RuntimeClass with NVIDIA's toolkit, where it is not the default. Often `nvidia`."""
    usd_per_gpu_hour: Amount | None = None
    """What the cluster's owner charges, for the cost report and `monthlyUsd`. By default the GPU's
    on-demand price on Google Cloud."""
    pull_secret: ObjectName | None = None
    """An existing Secret that can pull the runner images. By default the stack makes one."""
    builder_labels: Labels = Field(default_factory=dict)
    """Chooses the builders' nodes. By default they keep off the pool's nodes where they can."""
    trusted_labels: Labels = Field(default_factory=dict)
    """Reserves nodes for the App key and the release runner: privileged pods never run there. By
    default, the two kinds of pod may use any node, but never the same one at the same time."""
    allow_shared_nodes: bool = False
    """Lets the App key and the release runner share a node with privileged jobs, which can then
    read both. For a cluster with one untainted node."""
    keep_caches: bool = False
    """Leaves images and weights on the nodes after a destroy, and runs no cache cleaner there."""
    cache_path: CachePath = "/var/lib/greenflag"
    """A folder on the nodes' fastest local disk."""
    keep_free_percent: Annotated[Count, Field(le=90)] = 25
    """Caches are evicted while less of that disk is free. The kubelet starts evicting at 15."""
    quota: bool = False
    """Adds a ResourceQuota on GPUs. It binds the whole namespace, and needs the right to."""


def _kind(pool: Any) -> str:
    fields = pool if isinstance(pool, dict) else getattr(pool, "__dict__", {})
    return "ExistingPool" if {"context", "namespace"} & set(fields) else "GkePool"


# Each tag is its class's name, by which error messages find the keys that a pool may have.
Pool = Annotated[
    Annotated[GkePool, Tag("GkePool")] | Annotated[ExistingPool, Tag("ExistingPool")],
    Discriminator(_kind),
]
