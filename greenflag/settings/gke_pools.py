"""Pools that the stack creates in its own GKE cluster, and what every pool has in common."""

import re
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from greenflag.hardware.gpus import GPUS, Capacity, Machine
from greenflag.settings.base import Count, GpuName, Model, Positive
from greenflag.settings.cloud import Zones

MAX_CLIENTS = 48
MAX_NODES = 1000

_NAME = r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?"
_RESERVATION = (
    rf"(projects/[a-z0-9.:-]{{1,100}}/reservations/)?{_NAME}(/reservationBlocks/{_NAME})?"
)


def _reservation(text: str) -> str:
    # Compute Engine's own path or URL for a reservation names its zone too, and GKE's does not.
    path = re.sub(r"^https://[^/]+/compute/\w+/|(?<=/)zones/[^/]+/", "", text.strip())
    if not re.fullmatch(_RESERVATION, path):
        raise ValueError(
            f"{text!r} is not a reservation. Give its name, or projects/P/reservations/N."
        )
    return path


class Sharing(Model):
    strategy: Literal["mig", "time-slicing", "mps"]
    """How one GPU is divided."""
    profile: Annotated[str, Field(max_length=32)] | None = None
    """For `mig`: the slice, such as `1g.23gb`."""
    clients: Annotated[Positive, Field(ge=2, le=MAX_CLIENTS)] | None = None
    """For `time-slicing` and `mps`: jobs on one GPU at a time."""

    @model_validator(mode="after")
    def _has_its_own_key(self) -> Self:
        needed, other = ("profile", "clients") if self.strategy == "mig" else ("clients", "profile")
        if getattr(self, needed) is None or getattr(self, other) is not None:
            raise ValueError(f"is {self.strategy}. Give it {needed}, and no {other}.")
        return self


class BasePool(Model):
    gpu: GpuName
    """The GPU model."""
    sharing: Sharing | None = None
    """Divides each GPU between jobs. Jobs get whole GPUs by default."""


class GkePool(BasePool):
    """Nodes that the stack creates in its own GKE cluster."""

    zones: Zones
    """Zones of `gcp:region` that have this GPU."""
    check_zones: bool = True
    """Turn it off for a zone that gained the GPU after greenflag's table was made."""
    capacity: Capacity = "on-demand"
    """How the nodes are bought."""
    reservation: Annotated[str, AfterValidator(_reservation)] | None = None
    """For `capacity: reservation`: its name, or `projects/P/reservations/N` for a shared one."""
    min_nodes: Count = 0
    """Nodes that stay up when idle, over all zones."""
    max_nodes: Annotated[Positive, Field(le=MAX_NODES)] = 1
    """The most nodes, over all zones."""
    gpus_per_node: Positive | None = None
    """Chooses the machine type, where a GPU has several."""
    protect: bool | None = None
    """Refuses to delete or replace the pool, which kills its jobs. By default `cluster.protect`."""

    @field_validator("gpus_per_node")
    @classmethod
    def _is_a_machine(cls, count: int | None, info: ValidationInfo) -> int | None:
        if (gpu := GPUS.get(info.data.get("gpu", ""))) and not gpu.machine(count):
            counts = ", ".join(map(str, sorted(machine.gpus for machine in gpu.machines)))
            raise ValueError(f"no {gpu.name} machine has {count} GPUs. Choose from: {counts}.")
        return count

    @property
    def machine(self) -> Machine:
        machine = GPUS[self.gpu].machine(self.gpus_per_node)
        assert machine, "validation refuses a GPU count that no machine has"
        if machine.ssds_are_optional and self.capacity == "reservation":
            # A node must match its reservation, and one has no optional SSDs unless asked for.
            return replace(machine, local_ssds=0)
        return machine
