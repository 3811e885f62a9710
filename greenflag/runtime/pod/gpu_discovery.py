"""Finds, from inside the runner container, the GPUs and the driver that its pod was given."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from greenflag.contract.environment import CACHE, DRIVER, MPS, Pod
from greenflag.runtime.pod import cache
from greenflag.runtime.pod.gpu_allocation import GpuAllocation

DEV = Path("/dev")
MOUNTS = Path("/proc/self/mountinfo")
GPU_NODE = re.compile(r"nvidia(\d+)")
LIBRARY = re.compile(r"lib(cuda|nv)[\w.+-]*\.so[\d.]*")
PROGRAM = re.compile(r"nvidia-(smi|debugdump|cuda-mps-control)")


@contextmanager
def discover_gpus(pod: Pod) -> Iterator[GpuAllocation]:
    """Yields the pod's allocation. Its copy of the driver stays cached until the block ends."""
    with ExitStack() as held:
        try:
            allocation = _allocation(pod, held)
        except (LookupError, OSError, subprocess.CalledProcessError) as error:
            allocation = GpuAllocation.failed(f"Pod {pod.name} on node {pod.node}: {error}")
        yield allocation


def _allocation(pod: Pod, held: ExitStack) -> GpuAllocation:
    if not pod.gpus:
        raise LookupError("This runner has no GPU. Run the job on a GPU runner's label.")
    nodes = [path for path in (*DEV.glob("nvidia*"), *DEV.glob("nvidia*/*")) if not path.is_dir()]
    gpus = sorted((n for n in nodes if GPU_NODE.fullmatch(n.name)), key=lambda n: int(n.name[6:]))
    if len(gpus) != pod.gpus:
        raise LookupError(
            f"It asked for {pod.gpus} GPUs and was given {len(gpus)}. "
            "Check the device plugin, and the pool's runtimeClass."
        )
    mounts = {str(DRIVER): str(_driver(pod, held))}
    if pod.sharing == "mps" and pod.device_plugin:
        folder = MPS[pod.device_plugin]
        mounts[str(folder)] = str(folder)
        if pod.device_plugin == "nvidia":
            mounts["/dev/shm"] = str(folder / "shm")
    return GpuAllocation(
        gpus={str(node): node.stat().st_rdev for node in gpus},
        controls={str(node): node.stat().st_rdev for node in sorted(set(nodes) - set(gpus))},
        mounts=mounts,
        env={name: value for name, value in os.environ.items() if name.startswith("CUDA_MPS_")},
        host_ipc=pod.shares_node_ipc,
    )


def _driver(pod: Pod, held: ExitStack) -> Path:
    """Returns a folder with the driver's lib64 and bin, at a path that the sidecar sees too."""
    mount_points = [Path(line.split()[4]) for line in MOUNTS.read_text().splitlines()]
    if pod.device_plugin == "gke":
        if DRIVER not in mount_points:
            raise LookupError(f"No driver is mounted at {DRIVER}. Try devicePlugin: nvidia.")
        return DRIVER

    # NVIDIA's toolkit mounts the driver file by file, and into this container only. Copying the
    # files to the node's cache works however the toolkit is set up and wherever the driver lies.
    libraries = [
        p for p in mount_points if LIBRARY.fullmatch(p.name) and "i386" not in p.parent.name
    ]
    files = {f"lib64/{path.name}": path for path in libraries}
    files |= {f"bin/{path.name}": path for path in mount_points if PROGRAM.fullmatch(path.name)}
    if not any(path.name.startswith("libcuda.so") for path in libraries):
        raise LookupError(
            "NVIDIA's toolkit mounted no libcuda. "
            "Set the pool's runtimeClass, or devicePlugin: gke on GKE."
        )
    listing = sorted((name, path.stat().st_size) for name, path in files.items())
    key = hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
    copy = held.enter_context(cache.hold(CACHE, "drivers", key)) / "driver"
    if not copy.exists():
        _copy(files, copy)
    return copy


def _copy(files: dict[str, Path], target: Path) -> None:
    """Copies the driver's files, and links its libraries. `target` appears atomically."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, "driver")
        for name, source in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, draft / name)
        subprocess.run(["/sbin/ldconfig", "-n", draft / "lib64"], check=True)
        with suppress(FileExistsError):
            (draft / "lib64/libcuda.so").symlink_to("libcuda.so.1")
        try:
            draft.rename(target)
        except OSError:
            # Another pod may have finished an identical copy first.
            if not target.exists():
                raise
