"""What a cold push and pull of 1 GB cost, by compression and by how many layers come at once."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bench.fill import fill
from lab.cache import PROGRAMS
from lab.docker import Docker, start_docker
from lab.registry import Registry, registry
from lab.sandbox import private_network, sandbox

LAYERS, LAYER_BYTES = 4, 250_000_000
FORMS = ("gzip", "zstd")
CLASSIC = {"features": {"containerd-snapshotter": False}}
# The containerd store has no limit to set, so only the classic one can show what a limit costs.
STORES: dict[str, Mapping[str, object]] = {
    "ours": {},
    "classic, all at once": {**CLASSIC, "max-concurrent-downloads": LAYERS},
    "classic, one at a time": {**CLASSIC, "max-concurrent-downloads": 1},
}


def layers() -> dict[str, float]:
    """Times each build, push and pull on a new daemon, in seconds."""
    seconds = {}
    with private_network(), sandbox() as box, registry(box) as served:
        context = box.path("/context")
        for number in range(LAYERS):
            fill(context / f"{number}/{number}", LAYER_BYTES, str(number), PROGRAMS / "kubelet")
        copies = "".join(f"COPY {number} /\n" for number in range(LAYERS))
        (context / "Dockerfile").write_text(f"FROM scratch\n{copies}")
        for form in FORMS:
            image = f"{served.address}/bench/{form}"
            output = f"type=image,name={image},push=true,oci-mediatypes=true,compression={form}"
            with _daemon(served, {}) as docker:
                seconds[f"build and push, {form}"] = _timed(docker, "build", "-o", output, context)
            for store, settings in STORES.items():
                with _daemon(served, settings) as docker:
                    seconds[f"pull, {form}, {store}"] = _timed(docker, "pull", image)
    return seconds


@contextmanager
def _daemon(served: Registry, settings: Mapping[str, object]) -> Iterator[Docker]:
    with sandbox() as box:
        docker = start_docker(box, settings)
        docker.login(served)
        yield docker


def _timed(docker: Docker, *arguments: str | Path) -> float:
    start = time.perf_counter()
    docker(*arguments)
    return time.perf_counter() - start
