"""Keeps part of the node's disk free by evicting caches, least recently used first."""

import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from greenflag.runtime.pod.cache import entries
from greenflag.runtime.pod.sidecar.daemon import DaemonError, docker

Victim = tuple[float, Callable[[], object]]
"""When something was last used, and what removes it."""

BUILD_CACHE_AGES = [hours * 3600 for hours in (720, 336, 168, 72, 24, 6, 1, 0)]
"""BuildKit knows when each record was last used, and prunes by age."""


def is_short(root: Path, percent: float) -> bool:
    disk = shutil.disk_usage(root)
    # As df and the kubelet count: blocks that the filesystem reserves are not free.
    return disk.free * 100 < disk.total * percent


def make_room(root: Path, percent: float, more: Callable[[], Iterable[Victim]] = list) -> None:
    """Never touches an entry that some job holds."""
    for entry in entries(root):
        if entry.is_reset:
            entry.evict()
    if not is_short(root, percent):
        return
    victims = [*((entry.last_used, entry.evict) for entry in entries(root)), *more()]
    for _, remove in sorted(victims, key=lambda victim: victim[0]):
        with suppress(DaemonError, OSError):
            remove()
        if not is_short(root, percent):
            return


def own_store() -> list[Victim]:
    """This dockerd's images and build cache. Only safe to remove before a job has started."""
    now = time.time()
    prune = ("builder", "prune", "--all", "--force")
    victims: list[Victim] = [
        (now - age, partial(docker, *prune, f"--filter=until={age}s", timeout=300))
        for age in BUILD_CACHE_AGES
    ]
    if images := set(docker("images", "--all", "--quiet").split()):
        # A pull renews the time, also where it has nothing to fetch.
        listing = docker("image", "inspect", "--format={{.Metadata.LastTagTime.Unix}}", *images)
        victims += [
            (float(used), partial(docker, "rmi", "--force", image))
            for image, used in zip(images, listing.split(), strict=True)
        ]
    return victims
