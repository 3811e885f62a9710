"""What the device plugin gave the runner, written down for the sidecar.

The privileged sidecar sees every GPU of the node. Only the runner, which holds the limit, can tell
which are this pod's. The sidecar's image has no libraries, so this module uses none.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from greenflag.contract.environment import DRIVER

RUNTIME = "pod-gpus"
"""The sidecar's Docker runtime that applies a hand-over."""
CHOSEN = "GREENFLAG_GPU_NODES"
"""The variable in which the shim tells that runtime which of the pod's GPUs a container gets."""

Devices = dict[str, int]
"""Device numbers by path. The sidecar's /dev may lack a node that the toolkit made."""


class GpuAllocation(NamedTuple):
    gpus: Devices
    controls: Devices
    """Nodes that go with any GPU: nvidiactl, nvidia-uvm, a MIG slice's capabilities."""
    mounts: dict[str, str]
    """The sidecar's paths, by their place in a container."""
    env: dict[str, str]
    host_ipc: bool = False
    problem: str = ""
    """Why no container can have a GPU. The job hears it: a pod that only crashed would be mute."""

    @classmethod
    def failed(cls, problem: str) -> "GpuAllocation":
        return cls({}, {}, {}, {}, problem=problem)

    @classmethod
    def read(cls, path: Path) -> "GpuAllocation":
        return cls(**json.loads(path.read_text()))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self._asdict()))


def with_driver(env: Mapping[str, str]) -> dict[str, str]:
    """The driver comes first, ahead of an image's compatibility libcuda, and no path is lost."""
    # LIBRARY_PATH is for the link step of Triton's launchers.
    folders = {"PATH": "bin", "LD_LIBRARY_PATH": "lib64", "LIBRARY_PATH": "lib64"}
    return dict(env) | {
        name: os.pathsep.join(filter(None, [str(DRIVER / folder), env.get(name)]))
        for name, folder in folders.items()
    }
