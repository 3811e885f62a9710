"""A store is one dockerd's data directory, leased from the node's cache for the life of a pod."""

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
CACHES = {"buildkit", "containerd", "engine-id", "image"}
"""What passes from one job to the next. `containers` also stays, until dockerd has removed them."""


class DockerDataRoot:
    def __init__(self, entry: CacheEntry, lock: int) -> None:
        self.entry = entry
        self.lock = lock
        self.data = entry.folder / "data"
        self._seal = entry.folder / "boot-id"

    @property
    def containers(self) -> list[Path]:
        return sorted(self.data.glob("containers/*"))

    def invalidate(self) -> None:
        """The next pod to lease the store starts it afresh."""
        self._seal.unlink(missing_ok=True)

    def prepare(self) -> None:
        # Layers are not synced to disk, so after a crash of the node their files may be cut short.
        boot = BOOT_ID.read_text()
        if not self._seal.exists() or self._seal.read_text() != boot:
            self.entry.empty()
            self.data.mkdir(parents=True)
            self._seal.write_text(boot)
        for path in self.data.glob("*"):
            if path.name not in {*CACHES, "containers"}:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for container in self.containers:
            _keep_stopped(container)


def _keep_stopped(container: Path) -> None:
    """dockerd has to load a leftover container to free its layer, but must not restart it."""
    config = container / "hostconfig.json"
    try:
        config.write_text(json.dumps(json.loads(config.read_text()) | {"RestartPolicy": {}}))
    except (FileNotFoundError, ValueError):
        shutil.rmtree(container)


@contextmanager
def lease(root: Path, family: str) -> Iterator[DockerDataRoot]:
    """The family's most recently used free store, or a new one."""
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
