"""The node's cache: folders that outlive pods, each with a lock file beside it.

Whoever uses an entry holds its lock, and the kernel lets go of it however the holder dies. The lock
file's time is the entry's last use. An entry's name ends with the time of the last cache reset, so
a reset makes every later job start afresh while running jobs keep what they hold.

The sidecar's image has no libraries, so this module uses the standard library only.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from greenflag.contract import environment

Kind = Literal["stores", "weights", "jit", "drivers"]

LOCK = ".lock"


def last_reset() -> int:
    try:
        return int(environment.RESET.read_text())
    except (FileNotFoundError, ValueError):
        return 0


class CacheEntry(NamedTuple):
    folder: Path

    @classmethod
    def named(cls, root: Path, kind: Kind, key: str) -> "CacheEntry":
        return cls(root / kind / f"{key}.{last_reset()}")

    @property
    def lock(self) -> Path:
        return self.folder.with_name(self.folder.name + LOCK)

    @property
    def is_reset(self) -> bool:
        stamp = self.folder.suffix[1:]
        return (int(stamp) if stamp.isdigit() else 0) < last_reset()

    @property
    def last_used(self) -> float:
        try:
            return self.lock.stat().st_mtime
        except FileNotFoundError:
            return 0

    def acquire(self, operation: int, flags: int = os.O_CREAT) -> int | None:
        """The descriptor that holds the lock, or None where LOCK_NB found it taken."""
        while True:
            descriptor = os.open(self.lock, os.O_RDONLY | flags, 0o644)
            try:
                fcntl.flock(descriptor, operation)
            except BlockingIOError:
                os.close(descriptor)
                return None
            # An eviction may have unlinked the file while this call waited for it.
            if os.fstat(descriptor).st_nlink:
                return descriptor
            os.close(descriptor)

    def empty(self) -> None:
        """For the lock's holder. The rename comes first, so that nobody meets half an entry."""
        trash = self.folder.with_name(f"{self.folder.name}.trash")
        shutil.rmtree(trash, ignore_errors=True)
        with suppress(FileNotFoundError):
            self.folder.rename(trash)
        shutil.rmtree(trash, ignore_errors=True)

    def evict(self) -> None:
        """Does nothing where somebody holds the entry, or has just evicted it."""
        try:
            descriptor = self.acquire(fcntl.LOCK_EX | fcntl.LOCK_NB, flags=0)
        except FileNotFoundError:
            return
        if descriptor is None:
            return
        try:
            self.empty()
            self.lock.unlink()
        finally:
            os.close(descriptor)


def entries(root: Path, pattern: str = "*/*") -> list[CacheEntry]:
    """Least recently used first."""
    found = (CacheEntry(lock.with_suffix("")) for lock in root.glob(pattern + LOCK))
    return sorted(found, key=lambda entry: entry.last_used)


@contextmanager
def hold(root: Path, kind: Kind, key: str) -> Iterator[Path]:
    """The folder for `key`, safe from eviction until the block ends. Others may hold it too."""
    entry = CacheEntry.named(root, kind, key)
    entry.folder.parent.mkdir(parents=True, exist_ok=True)
    descriptor = entry.acquire(fcntl.LOCK_SH)
    assert descriptor is not None
    try:
        entry.folder.mkdir(exist_ok=True)
        os.utime(descriptor)
        yield entry.folder
    finally:
        os.utime(descriptor)
        os.close(descriptor)
