"""The GPU table. Machine type, disks and what a pool may ask for all follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

Capacity = Literal["reservation", "flex-start", "spot", "on-demand"]

ANY_CAPACITY: tuple[Capacity, ...] = get_args(Capacity)
NOT_ON_DEMAND: tuple[Capacity, ...] = ("reservation", "flex-start", "spot")
LOCAL_SSD_GIB = 375


@dataclass(frozen=True)
class Machine:
    name: str
    gpus: int
    cpus: int
    memory_gb: int
    local_ssds: int
    boot_disk: str
    capacities: tuple[Capacity, ...] = ANY_CAPACITY

    @property
    def boot_disk_gb(self) -> int:
        """With no local SSD, the boot disk holds the caches too."""
        return 100 if self.local_ssds else 100 + LOCAL_SSD_GIB * self.gpus


@dataclass(frozen=True)
class Gpu:
    name: str
    accelerator: str
    product: str
    """A pattern for the name that nvidia-smi reports."""
    compute_capability: str
    machines: tuple[Machine, ...]
    """The first is the default."""
    mig_slices: Mapping[str, int] = field(default_factory=dict)

    def machine(self, gpus: int | None) -> Machine | None:
        return next((each for each in self.machines if gpus in (None, each.gpus)), None)


GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu(
            "b200",
            "nvidia-b200",
            r"\bB200\b",
            "10.0",
            (Machine("a4-highgpu-8g", 8, 224, 3968, 32, "hyperdisk-balanced", NOT_ON_DEMAND),),
            {"1g.23gb": 7, "1g.45gb": 4, "2g.45gb": 3, "3g.90gb": 2, "4g.90gb": 1, "7g.180gb": 1},
        ),
        Gpu(
            "h200",
            "nvidia-h200-141gb",
            r"\bH200\b",
            "9.0",
            (Machine("a3-ultragpu-8g", 8, 224, 2952, 32, "hyperdisk-balanced", NOT_ON_DEMAND),),
        ),
        Gpu(
            "h100",
            "nvidia-h100-80gb",
            r"\bH100\b",
            "9.0",
            (
                Machine("a3-highgpu-8g", 8, 208, 1872, 16, "pd-balanced"),
                Machine("a3-highgpu-1g", 1, 26, 234, 2, "pd-balanced", ("flex-start", "spot")),
            ),
        ),
        Gpu(
            "a100-80gb",
            "nvidia-a100-80gb",
            r"\bA100\b.*80GB",
            "8.0",
            (Machine("a2-ultragpu-1g", 1, 12, 170, 1, "pd-balanced"),),
        ),
        Gpu(
            "a100-40gb",
            "nvidia-tesla-a100",
            r"\bA100\b.*40GB",
            "8.0",
            (Machine("a2-highgpu-1g", 1, 12, 85, 0, "pd-balanced"),),
        ),
        Gpu(
            "rtx-pro-6000",
            "nvidia-rtx-pro-6000",
            r"\bRTX PRO 6000\b",
            "12.0",
            (Machine("g4-standard-48", 1, 48, 180, 0, "hyperdisk-balanced"),),
        ),
        Gpu(
            "l4",
            "nvidia-l4",
            r"\bL4\b",
            "8.9",
            (Machine("g2-standard-8", 1, 8, 32, 0, "pd-balanced"),),
        ),
    )
}


def find_gpu(spelling: str) -> Gpu | None:
    """The GPU that `B200`, `nvidia-b200` or `NVIDIA B200` means."""
    text = "-".join(spelling.lower().replace("_", " ").split())
    return next(
        (gpu for gpu in GPUS.values() if text in (gpu.name, f"nvidia-{gpu.name}", gpu.accelerator)),
        None,
    )
