"""The tags of records: how each is spelt, and what a listing of them says.

A tag holds enough of its record that one listing shows which releases are withdrawn, held or
dropped. The time of writing keeps tags unique, and is the id by which other records name one.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from greenflag.clients.registry import Image
from greenflag.runtime.releases.records import (
    Clearance,
    Drop,
    Hold,
    Nightly,
    Order,
    Release,
    Restoration,
    Withdrawal,
)
from greenflag.runtime.releases.store import RecordStore

SHORT = 12
"""The digits of a commit or a digest that go into a tag."""
WITHDRAWN = "withdrawn"
"""The cause of a hold that no nightly check caused."""

AnyRecord = Release | Nightly | Withdrawal | Hold | Clearance | Drop | Restoration


class ReleaseEntry(NamedTuple):
    """A release, as its record's tag describes it."""

    order: Order
    commit: str
    digest: str
    content: str
    record: Image


class HoldEntry(NamedTuple):
    """A hold, as the tags of its record and of its clearances describe it."""

    id: str
    content: str
    start: Order
    cause: str
    fixes: tuple[str, ...]
    """The content of each release that cleared it."""
    record: Image


def short_digest(digest: str) -> str:
    return digest.rpartition(":")[2][:SHORT]


def cause_of(check: str | None) -> str:
    """A hold's cause as one word. A check's own name may be too long for a tag."""
    return hashlib.sha256(check.encode()).hexdigest()[:SHORT] if check else WITHDRAWN


def tag_of(record: AnyRecord) -> str:
    now = f"{record.written:%Y%m%d%H%M%S%f}"
    words: tuple[object, ...]
    match record:
        case Release():
            names = (record.commit[:SHORT], short_digest(record.digest), record.content)
            words = ("release", *record.order, *names)
        case Nightly():
            words = ("nightly", now, record.content)
        case Withdrawal():
            words = ("withdrawal", now, record.content)
        case Hold():
            words = ("hold", now, record.content, *record.start, cause_of(record.check))
        case Clearance():
            words = ("clearance", now, record.hold, record.content)
        case Drop():
            words = ("drop", now, *record.first, *record.last)
        case Restoration():
            words = ("restoration", now, record.drop)
    return "-".join(map(str, words))


def releases(store: RecordStore) -> list[ReleaseEntry]:
    """The latest first. Where two runs recorded one image, the earlier run's record counts."""
    entries = [
        ReleaseEntry((int(run), int(time)), commit, digest, content, record)
        for record, (run, time, commit, digest, content) in store.tagged("release")
    ]
    unique: dict[tuple[str, str], ReleaseEntry] = {}
    for entry in sorted(entries, key=lambda entry: (entry.order, entry.commit)):
        unique.setdefault((entry.commit, entry.digest), entry)
    return list(reversed(unique.values()))


def holds(store: RecordStore) -> Iterator[HoldEntry]:
    fixes: dict[str, list[str]] = {}
    for _, (_, hold, content) in store.tagged("clearance"):
        fixes.setdefault(hold, []).append(content)
    for record, (hold, content, run, time, cause) in store.tagged("hold"):
        start = (int(run), int(time))
        yield HoldEntry(hold, content, start, cause, tuple(fixes.get(hold, ())), record)


def drops(store: RecordStore, entries: list[ReleaseEntry]) -> dict[str, list[ReleaseEntry]]:
    """By id, the releases of each drop that no restoration has ended, the latest first."""
    restored = {drop for _, (_, drop) in store.tagged("restoration")}
    oldest_first = entries[::-1]
    orders = [entry.order for entry in oldest_first]
    found = {}
    for _, (drop, first_run, first_time, last_run, last_time) in store.tagged("drop"):
        start = bisect_left(orders, (int(first_run), int(first_time)))
        end = bisect_right(orders, (int(last_run), int(last_time)))
        if drop not in restored and start < end:
            found[drop] = oldest_first[start:end][::-1]
    return found


def by_content(store: RecordStore, kind: str) -> dict[str, list[Image]]:
    """The `nightly` or `withdrawal` records of each content, oldest first."""
    found: dict[str, list[Image]] = {}
    for record, (_, content) in store.tagged(kind):
        found.setdefault(content, []).append(record)
    return found
