"""One engine's releases, and which of them are good: fit to be the latest or a baseline."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from typing import Literal

from greenflag.clients.registry import PARALLEL, Image, RegistryClient
from greenflag.errors import UserError
from greenflag.runtime.releases import index
from greenflag.runtime.releases.index import SHORT, WITHDRAWN, AnyRecord, HoldEntry, ReleaseEntry
from greenflag.runtime.releases.records import (
    CheckRecord,
    Hold,
    Nightly,
    Order,
    Release,
    Withdrawal,
)
from greenflag.runtime.releases.store import RecordStore, read_record

Status = Literal["good", "withdrawn", "failed", "held", "dropped"]
"""`failed` is a nightly check, `held` comes after a bad release, `dropped` is off the branch."""

REBUILD_DIGITS = 8
"""The digits of its digest that end the tag of a commit's second image."""
COMMIT_OR_TAG = re.compile(
    r"(?P<stack>.+?-)??(?P<commit>[0-9a-f]{7,40})"
    rf"(?:-(?P<digest>[0-9a-f]{{{REBUILD_DIGITS}}}))?"
)


class Ledger:
    """What was on record when it was first asked. `reloaded` sees what has been added since."""

    def __init__(self, registry: RegistryClient, repository: str) -> None:
        self.registry = registry
        self.images = Image(repository)
        self.store = RecordStore(registry, repository)
        self._nightly_results: dict[str, dict[str, CheckRecord]] = {}

    def reloaded(self) -> "Ledger":
        return Ledger(self.registry, self.images.repository)

    def append(self, record: AnyRecord) -> None:
        self.store.write(index.tag_of(record), record)

    @cached_property
    def releases(self) -> list[ReleaseEntry]:
        """All of them, the latest first."""
        return index.releases(self.store)

    def status(self, entry: ReleaseEntry) -> Status:
        if self.is_withdrawn(entry.content):
            return "withdrawn"
        nightly = self.nightly_results(entry.content).values()
        if any(checked.verdict.outcome == "fail" for checked in nightly):
            return "failed"
        if self.holds_on(entry):
            return "held"
        return "dropped" if entry.commit in self.dropped else "good"

    def is_good(self, entry: ReleaseEntry) -> bool:
        """Asks the tags first, so that a long run of held or dropped releases costs no reads."""
        is_excluded = entry.commit in self.dropped or self.holds_on(entry)
        return not is_excluded and self.status(entry) == "good"

    def good(self) -> Iterator[ReleaseEntry]:
        """The latest first. It is lazy, since a status may need nightly records to be read."""
        return filter(self.is_good, self.releases)

    def good_since(self, entry: ReleaseEntry) -> Iterator[ReleaseEntry]:
        later = (each for each in self.releases if each.order >= entry.order)
        return filter(self.is_good, later)

    @property
    def latest(self) -> ReleaseEntry | None:
        return next(self.good(), None)

    def of_commit(self, commit: str) -> list[ReleaseEntry]:
        """The latest first. A commit has several if it was built again with another result."""
        return [entry for entry in self.releases if entry.commit.startswith(commit[:SHORT])]

    def find(self, name: str) -> ReleaseEntry | None:
        """The release with this digest or tag, or the latest one of this commit."""
        if "sha256:" in name:
            digest = index.short_digest(name)
            found = (entry for entry in self.releases if entry.digest.startswith(digest))
            return next(found, None) if len(digest) >= 7 else None
        if not (parts := COMMIT_OR_TAG.fullmatch(name)):
            return None
        entries = self.of_commit(parts["commit"])
        if parts["digest"]:
            entries = [entry for entry in entries if entry.digest.startswith(parts["digest"])]
        elif parts["stack"]:
            entries = [entry for entry in entries if self.release(entry).tag.endswith(entry.commit)]
        return next(iter(entries), None)

    def named(self, name: str) -> ReleaseEntry:
        if entry := self.find(name):
            return entry
        raise self.unknown(name)

    def unknown(self, name: str) -> UserError:
        return UserError(
            f"{self.images.repository} has no release {name!r}. "
            "`greenflag releases list` shows the tags."
        )

    def release(self, entry: ReleaseEntry) -> Release:
        return read_record(self.registry, entry.record, Release)

    def read(self, entries: Iterable[ReleaseEntry], limit: int | None = None) -> list[Release]:
        with ThreadPoolExecutor(PARALLEL) as pool:
            return list(pool.map(self.release, islice(entries, limit)))

    def is_withdrawn(self, content: str) -> bool:
        return content in self._withdrawals

    def withdrawal(self, content: str) -> Withdrawal | None:
        record = self._withdrawals.get(content)
        return read_record(self.registry, record, Withdrawal) if record else None

    def results(self, release: Release) -> dict[str, CheckRecord]:
        """The result of each of a release's checks, nightly ones included."""
        return release.checks | self.nightly_results(release.content)

    def nightly_results(self, content: str) -> dict[str, CheckRecord]:
        """Each check's last result. An inconclusive one does not undo a failure."""
        if content not in self._nightly_results:
            found: dict[str, CheckRecord] = {}
            for record in self.nightlies.get(content, ()):
                for name, checked in read_record(self.registry, record, Nightly).checks.items():
                    failed = name in found and found[name].verdict.outcome == "fail"
                    if not (failed and checked.verdict.outcome == "inconclusive"):
                        found[name] = checked
            self._nightly_results[content] = found
        return self._nightly_results[content]

    @cached_property
    def nightlies(self) -> dict[str, list[Image]]:
        return index.by_content(self.store, "nightly")

    @cached_property
    def drops(self) -> dict[str, list[ReleaseEntry]]:
        return index.drops(self.store, self.releases)

    @cached_property
    def dropped(self) -> set[str]:
        """The released commits that the release branch no longer holds."""
        return {entry.commit for entries in self.drops.values() for entry in entries}

    @cached_property
    def holds(self) -> list[HoldEntry]:
        """All that were ever made, cleared or not."""
        return list(index.holds(self.store))

    def hold(self, entry: HoldEntry) -> Hold:
        return read_record(self.registry, entry.record, Hold)

    def holds_on(self, entry: ReleaseEntry) -> list[HoldEntry]:
        """The holds that cover a release.

        Content counts from where it first appeared. So a revert to an image from before the fault
        is not held, and a revert to one from before the fix is.
        """
        first = self.first_order[entry.content]
        return [
            hold
            for hold, start, end in self._held_ranges
            if start <= first and (end is None or first < end)
        ]

    def held_by(self, content: str) -> list[ReleaseEntry]:
        """The releases that are held because of this content, its own among them."""
        return [
            entry
            for entry in self.releases
            if any(hold.content == content for hold in self.holds_on(entry))
        ]

    @cached_property
    def first_order(self) -> dict[str, Order]:
        """By content, the order of its earliest release."""
        return {entry.content: entry.order for entry in self.releases}

    @cached_property
    def _held_ranges(self) -> list[tuple[HoldEntry, Order, Order | None]]:
        by_content: dict[str, list[ReleaseEntry]] = {}
        for entry in self.releases:
            by_content.setdefault(entry.content, []).append(entry)

        def is_on_branch(entries: list[ReleaseEntry]) -> bool:
            return any(entry.commit not in self.dropped for entry in entries)

        ranges = []
        for hold in self.holds:
            start = min(hold.start, self.first_order.get(hold.content, hold.start))
            # An older commit, built again, can have a fix's content. That ends no hold.
            fixes = [[e for e in by_content.get(fix, []) if e.order >= start] for fix in hold.fixes]
            # A reset that drops the fix and keeps the fault brings the hold back. A rebase that
            # rewrites both does not, or every old hold would return with each one.
            if hold.content not in by_content or is_on_branch(by_content[hold.content]):
                fixes = [fix for fix in fixes if is_on_branch(fix)]
            end = min((entry.order for fix in fixes for entry in fix), default=None)
            ranges.append((hold, start, end))
        return ranges

    @cached_property
    def _withdrawals(self) -> dict[str, Image]:
        """A withdrawal's hold has the same fields, and counts if the withdrawal itself is lost."""
        held = {hold.content: hold.record for hold in self.holds if hold.cause == WITHDRAWN}
        recorded = index.by_content(self.store, "withdrawal")
        return held | {content: records[-1] for content, records in recorded.items()}
