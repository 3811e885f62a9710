"""Leases a store, which is one dockerd's data root, from the node's cache for the life of a pod."""

import fcntl
import glob
import itertools
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from greenflag.runtime.pod.cache import CacheEntry, entries

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
KEPT_PATHS = {"buildkit", "containerd", "engine-id", "image"}
"""What passes from one job to the next. `containers` also stays, until dockerd has removed them."""


class DockerDataRoot:
    """A leased store. `lock` is the descriptor that holds its exclusive lock."""

    def __init__(self, entry: CacheEntry, lock: int) -> None:
        self.entry = entry
        self.lock = lock
        self.data = entry.folder / "data"
        self._boot_id_file = entry.folder / "boot-id"

    @property
    def containers(self) -> list[Path]:
        return sorted(self.data.glob("containers/*"))

    def invalidate(self) -> None:
        """Marks the store, so that the next `prepare` empties it."""
        self._boot_id_file.unlink(missing_ok=True)

    def prepare(self) -> None:
        """Removes all that earlier jobs left but their caches, or everything after a reboot."""
        # Layers are not synced to disk, so after a crash of the node their files may be cut short.
        boot = BOOT_ID.read_text()
        if not self._boot_id_file.exists() or self._boot_id_file.read_text() != boot:
            self.entry.empty()
            self.data.mkdir(parents=True)
            self._boot_id_file.write_text(boot)
        for path in self.data.glob("*"):
            if path.name in {*KEPT_PATHS, "containers"}:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        for container in self.containers:
            _keep_stopped(container)


def _keep_stopped(container: Path) -> None:
    """Clears a leftover container's restart policy. dockerd must load it to free its layer."""
    config = container / "hostconfig.json"
    try:
        config.write_text(json.dumps(json.loads(config.read_text()) | {"RestartPolicy": {}}))
    except (FileNotFoundError, ValueError):
        shutil.rmtree(container)


@contextmanager
def lease(root: Path, family: str) -> Iterator[DockerDataRoot]:
    """Locks and yields the family's most recently used free store, or a new one."""
    used = reversed(entries(root, f"stores/{glob.escape(family)}@*"))
    fresh = (CacheEntry.named(root, "stores", f"{family}@{number}") for number in itertools.count())
    for entry in itertools.chain((each for each in used if not each.is_reset), fresh):
        if (lock := entry.acquire(fcntl.LOCK_EX | fcntl.LOCK_NB)) is not None:
            break
    assert lock is not None
    try:
        os.utime(lock)
        yield DockerDataRoot(entry, lock)
    finally:
        os.close(lock)
