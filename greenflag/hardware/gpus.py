"""The table of GPU models, with their Compute Engine machine types and MIG profiles."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from greenflag.names import slug

Capacity = Literal["reservation", "flex-start", "spot", "on-demand"]

ANY_CAPACITY: tuple[Capacity, ...] = get_args(Capacity)
NOT_ON_DEMAND: tuple[Capacity, ...] = ("reservation", "flex-start", "spot")
HYPERDISK = "hyperdisk-balanced"


@dataclass(frozen=True)
class Machine:
    """A Compute Engine machine type that has GPUs."""

    name: str
    gpus: int
    cpus: int
    memory_gb: int
    local_ssds: int
    boot_disk: str = "pd-balanced"
    capacities: tuple[Capacity, ...] = ANY_CAPACITY
    ssds_are_optional: bool = False

    @property
    def boot_disk_gb(self) -> int:
        """The boot disk's size. With no local SSD, it must hold the caches too."""
        return 100 if self.local_ssds else 100 + 400 * self.gpus


@dataclass(frozen=True)
class Gpu:
    """A GPU model that a pool can have."""

    name: str
    accelerator: str
    """Compute Engine's accelerator type."""
    product: str
    """A pattern for the name that nvidia-smi reports."""
    compute_capability: str
    machines: tuple[Machine, ...]
    """The first is the default."""
    mig_slices: Mapping[str, int] = field(default_factory=dict)
    """The MIG profiles that GKE offers, each with its number of slices."""

    def machine(self, gpus: int | None) -> Machine | None:
        """Returns the machine type with this many GPUs, if there is one. None means the default."""
        return next((each for each in self.machines if gpus in (None, each.gpus)), None)


def _a3_high(gpus: int) -> Machine:
    capacities = ANY_CAPACITY if gpus == 8 else ("flex-start", "spot")
    return Machine(
        f"a3-highgpu-{gpus}g", gpus, 26 * gpus, 234 * gpus, 2 * gpus, capacities=capacities
    )


def _a2_ultra(gpus: int) -> Machine:
    return Machine(f"a2-ultragpu-{gpus}g", gpus, 12 * gpus, 170 * gpus, gpus)


def _a2(gpus: int) -> Machine:
    return Machine(
        f"a2-highgpu-{gpus}g", gpus, 12 * gpus, 85 * gpus, max(gpus, 2), ssds_are_optional=True
    )


def _g4(gpus: int) -> Machine:
    # Compute Engine offers optional SSDs here, but GKE documents none for this generation.
    return Machine(f"g4-standard-{48 * gpus}", gpus, 48 * gpus, 180 * gpus, 0, HYPERDISK)


def _g2(gpus: int) -> Machine:
    cpus = 8 if gpus == 1 else 12 * gpus
    return Machine(f"g2-standard-{cpus}", gpus, cpus, 4 * cpus, gpus, ssds_are_optional=True)


GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu(
            "b200",
            "nvidia-b200",
            r"\bB200\b",
            "10.0",
            (Machine("a4-highgpu-8g", 8, 224, 3968, 32, HYPERDISK, NOT_ON_DEMAND),),
            {"1g.23gb": 7, "1g.45gb": 4, "2g.45gb": 3, "3g.90gb": 2, "4g.90gb": 1, "7g.180gb": 1},
        ),
        Gpu(
            "h200",
            "nvidia-h200-141gb",
            r"\bH200\b",
            "9.0",
            (Machine("a3-ultragpu-8g", 8, 224, 2952, 32, HYPERDISK, NOT_ON_DEMAND),),
            {"1g.18gb": 7, "1g.35gb": 4, "2g.35gb": 3, "3g.71gb": 2, "4g.71gb": 1, "7g.141gb": 1},
        ),
        Gpu(
            "h100",
            "nvidia-h100-80gb",
            r"\bH100\b",
            "9.0",
            tuple(map(_a3_high, (8, 1, 2, 4))),
            {"1g.10gb": 7, "1g.20gb": 4, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1},
        ),
        Gpu(
            "a100-80gb",
            "nvidia-a100-80gb",
            r"\bA100\b.*80GB",
            "8.0",
            tuple(map(_a2_ultra, (1, 2, 4, 8))),
            {"1g.10gb": 7, "2g.20gb": 3, "3g.40gb": 2, "7g.80gb": 1},
        ),
        Gpu(
            "a100-40gb",
            "nvidia-tesla-a100",
            r"\bA100\b.*40GB",
            "8.0",
            tuple(map(_a2, (1, 2, 4, 8))),
            {"1g.5gb": 7, "2g.10gb": 3, "3g.20gb": 2, "7g.40gb": 1},
        ),
        Gpu(
            "rtx-pro-6000",
            "nvidia-rtx-pro-6000",
            r"\bRTX PRO 6000\b",
            "12.0",
            tuple(map(_g4, (1, 2, 4, 8))),
            {"1g.24gb": 4, "2g.48gb": 2, "4g.96gb": 1},
        ),
        Gpu("l4", "nvidia-l4", r"\bL4\b", "8.9", tuple(map(_g2, (1, 2, 4, 8)))),
    )
}
OTHER_GPUS = ("gb200", "gb300", "p100", "p4", "t4", "v100")
"""GPUs that no greenflag pool offers, but that the policy pack may find in other programs."""


def find_gpu(spelling: str) -> Gpu | None:
    """Returns the GPU that a spelling such as `B200`, `nvidia-b200` or `NVIDIA B200` means."""
    text = "-".join(spelling.lower().replace("_", " ").split())
    return next(
        (gpu for gpu in GPUS.values() if text in (gpu.name, f"nvidia-{gpu.name}", gpu.accelerator)),
        None,
    )


def gpu_model(accelerator: str) -> str:
    """Returns the name that limits use for an accelerator type or an NVIDIA product label."""
    if known := find_gpu(accelerator):
        return known.name
    name = re.sub(r"^(nvidia-)?(tesla-)?|-vws$", "", slug(accelerator))
    for gpu in GPUS.values():
        if re.search(gpu.product, name.upper().replace("-", " ")):
            return gpu.name
    return name
