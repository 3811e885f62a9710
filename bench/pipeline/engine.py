"""The sample fork, grown to the shape of a serving image: base, dependencies, kernels, source."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench import fill
from lab import settings
from lab.cache import PROGRAMS, cached
from lab.fork import Fork, sample_engine
from lab.harness import Lab
from lab.process import run

DEBIAN_BYTES = 130_000_000
BASE_LAYERS = 3
KERNELS = 4
KERNEL_SHARE = 0.02
COMPILE_ROUNDS = 25_000_000
"""Makes each kernel take about five seconds to compile."""


def base_layers(name: str, size: int) -> list[Path]:
    """Pushes a gzip base image, as vendors publish theirs, that holds half of `size` bytes."""
    each = _half(size) // BASE_LAYERS

    def make(folder: Path) -> None:
        for number in range(BASE_LAYERS):
            with TemporaryDirectory() as files:
                content = Path(files, f"opt/base{number}")
                fill.fill(content, each, f"{name}{number}", PROGRAMS / "kubelet")
                run("tar", "-czf", folder / f"{number}.tar.gz", "-C", files, ".")

    return sorted(cached(f"bench-{name}", each, make, keep=1).iterdir())


def add_engine(lab: Lab, name: str, size: int) -> tuple[Fork, dict[str, Any]]:
    """Creates the fork, and returns it with its entry in `greenflag:engines`."""
    layers = (f"--new_layer={layer}" for layer in base_layers(name, size))
    tag = f"{lab.registry.address}/public/{name}"
    base = lab.crane("append", f"--base={lab.base_image}", *layers, f"--new_tag={tag}")

    fork = lab.add_fork(name)
    shutil.copy(fill.__file__, fork.path)
    install = f"RUN --mount=source=fill.py,target=/fill.py python3 /fill.py /opt/deps {_half(size)}"
    fork.replace("Dockerfile", "(?m)^ENV PYTHONPATH", f"{install} {name}\nENV PYTHONPATH")
    fork.commit("Install dependencies")
    sizes = {"COMPILE_ROUNDS": COMPILE_ROUNDS, "KERNEL_BYTES": int(size * KERNEL_SHARE / KERNELS)}
    build_args = {key: str(value) for key, value in sizes.items()}
    return fork, sample_engine(base, [settings.check("gpu", name="tiny")], name, **build_args)


def _half(size: int) -> int:
    return int((size * (1 - KERNEL_SHARE) - DEBIAN_BYTES) / 2)
