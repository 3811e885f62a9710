"""Builds the lab's own images, with a Docker daemon that can reach the package mirrors."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from lab.cache import CACHE
from lab.docker import Docker, start_docker
from lab.sandbox import SLIRP_DNS, private_network, sandbox


@contextmanager
def image_builder(keep_store: bool = False) -> Iterator["ImageBuilder"]:
    """Yields a builder. With `keep_store`, its layers stay on disk for quick rebuilds."""
    with FileLock(CACHE / "builder.lock"), ExitStack() as session:
        yield ImageBuilder(session, {"data-root": str(CACHE / "builder")} if keep_store else {})


class ImageBuilder:
    def __init__(self, session: ExitStack, daemon_settings: dict[str, str]) -> None:
        self._session, self._daemon_settings = session, daemon_settings

    def build(self, dockerfile: str, context: Path, layout: Path, *options: str) -> None:
        """Writes an OCI layout. The first call moves this thread to the daemon's network."""
        self._docker(
            *("build", "--file=-", "--network=host", "--provenance=false", *options),
            context,
            f"--output=type=oci,tar=false,dest={layout},compression=zstd,compression-level=1",
            *(f"--build-arg={key}" for key in os.environ if key.lower().endswith("_proxy")),
            input=dockerfile,
        )

    @cached_property
    def _docker(self) -> Docker:
        self._session.enter_context(private_network(online=True))
        box = self._session.enter_context(sandbox())
        box.write("/etc/resolv.conf", f"nameserver {SLIRP_DNS}\n")
        return start_docker(box, self._daemon_settings)
