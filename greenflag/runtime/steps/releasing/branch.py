"""The branch step: records which released commits are no longer on the release branch.

Readers of the ledger cannot ask GitHub, so every job that writes to it brings it up to date.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice

from greenflag.errors import UserError
from greenflag.names import SHORT_HASH
from greenflag.runtime.releases import messages
from greenflag.runtime.releases.index import ReleaseEntry
from greenflag.runtime.releases.ledger import Ledger
from greenflag.runtime.releases.records import Drop, Restoration
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import signed_in
from greenflag.runtime.steps.releasing.announce import announce, latest_image, release_statuses

DEPTH = 4
"""How many of the newest good releases, and of the newest drops, are confirmed one by one."""
MAX_PASSES = 3


class ReleaseBranch:
    """A snapshot of the release branch's head on GitHub, for questions about ancestry."""

    def __init__(self, job: JobContext, ledger: Ledger) -> None:
        self._github, self._path = job.github(), f"repos/{job.plan.repository}"
        self._ledger = ledger
        # The full ref, since a tag may have the branch's name.
        ref = f"refs/heads/{job.plan.release_branch}"
        newest = self._github.get(f"/{self._path}/commits", sha=ref, per_page=100)
        self._head: str = newest[0]["sha"]
        self.recent = {commit["sha"][:SHORT_HASH] for commit in newest}

    def contains(self, commit: str) -> bool:
        """Whether the commit is the branch's head or an ancestor of it."""
        return commit[:SHORT_HASH] in self.recent or self._compare(self._head, commit) == "behind"

    def lacks(self, entry: ReleaseEntry) -> bool:
        """Whether a release's commit is off the branch. A recent commit needs no record read."""
        return not (
            entry.commit in self.recent or self.contains(self._ledger.release(entry).commit)
        )

    def descendants(self, commit: str, entries: list[ReleaseEntry]) -> list[ReleaseEntry]:
        """Returns the leading `entries` that were built from `commit` or a descendant of it."""

        def descends(entry: ReleaseEntry) -> bool:
            released = self._ledger.release(entry).commit
            return self._compare(commit, released) in ("ahead", "identical")

        return _leading(entries, descends)

    def _compare(self, base: str, released: str) -> str | None:
        """Returns GitHub's status of `released` against `base`. None if unrelated or deleted."""
        # In this direction an ancestor has no diff, which after an upstream merge would be huge.
        found = self._github.read(f"{self._path}/compare/{base}...{released}?per_page=1")
        return found["status"] if found else None


def _leading(
    entries: list[ReleaseEntry], test: Callable[[ReleaseEntry], bool]
) -> list[ReleaseEntry]:
    """Returns the entries before the first that fails `test`. They are in order, the latest first.

    It bisects, since a test is a request and a job's token gets 1,000 of them an hour.
    """
    if not (entries and test(entries[0])):
        return []
    return entries[: bisect_left(entries, True, lo=1, key=lambda entry: not test(entry))]


def can_read_branch(job: JobContext) -> bool:
    """Whether the job may ask GitHub about the branch: only in a workflow of version 2 or later."""
    return job.workflow_version >= 2


def branch(job: JobContext) -> None:
    """Records and announces the released commits that a force-push dropped or restored."""
    job.require_release_branch()
    if not can_read_branch(job):
        raise UserError("This step asks GitHub about the branch, and has nothing to do by hand.")
    with signed_in(job, "release") as access:
        before = Ledger(access.registry, job.plan.image("releases"))
        announce_moves(job, before, follow_branch(job, before))


def follow_branch(job: JobContext, ledger: Ledger) -> Ledger:
    """Records drops and restorations, and returns the ledger with them in it.

    After a change it looks again, in case the branch has moved meanwhile.
    """
    ledger.store.repair()
    for _ in range(MAX_PASSES):
        find = _changes_on_github if can_read_branch(job) else _changes_of_this_push
        if not (records := list(find(job, ledger))):
            break
        for record in records:
            ledger.append(record)
        ledger = ledger.reloaded()
    return ledger


def announce_moves(job: JobContext, before: Ledger, after: Ledger) -> None:
    """Announces the commits that were dropped or restored between two snapshots, if any."""
    commits = dict.fromkeys(entry.commit for entry in after.releases)
    gone, returned = after.dropped - before.dropped, before.dropped - after.dropped
    dropped = [commit for commit in commits if commit in gone]
    restored = [commit for commit in commits if commit in returned]
    if dropped or restored:
        back = (e for e in after.releases if e.commit in returned and after.is_good(e))
        message = messages.branch_moved(job.plan.engine, dropped, restored, latest_image(after))
        announce(job, message, release_statuses(after, back, "success"))


def _changes_on_github(job: JobContext, ledger: Ledger) -> Iterator[Drop | Restoration]:
    """Yields the records that bring the ledger into line with the branch on GitHub."""
    if not ledger.releases:
        return
    remote, good = ReleaseBranch(job, ledger), list(islice(ledger.good(), DEPTH))
    # A drop from before these releases cannot change which is the latest.
    since = good[-1].order if len(good) == DEPTH else (0, 0)
    newest = [drop for drop, entries in ledger.drops.items() if entries[0].order > since][-DEPTH:]
    undone = [
        drop
        for drop, entries in ledger.drops.items()
        if any(entry.commit in remote.recent for entry in entries)
        or (drop in newest and not remote.lacks(entries[-1]))
    ]
    # Each list was once the branch's history, so only its newest commits can be missing.
    histories = [ledger.on_branch, *(ledger.drops[drop] for drop in undone)]
    missing = {entry.commit for history in histories for entry in _leading(history, remote.lacks)}
    # A force-push that no job saw, as before an upgrade, leaves a gap in the history.
    missing |= {entry.commit for entry in good if remote.lacks(entry)}
    yield from _records(ledger, missing - remote.recent, undone)


def _changes_of_this_push(job: JobContext, ledger: Ledger) -> Iterator[Drop | Restoration]:
    """Yields what the event alone implies: a released commit that is pushed is now the head."""
    own = ledger.of_commit(job.commit)
    if not (own and job.event == "push" and job.attempt == 1):
        return
    undone = [drop for drop, entries in ledger.drops.items() if own[0] in entries]
    if not (undone or job.payload.get("forced")):
        return
    run = int(job.env["GITHUB_RUN_ID"])
    followed = {e.commit for e in ledger.releases if own[0].order < e.order < (run, 0)}
    yield from _records(ledger, followed if undone else followed - ledger.dropped, undone)


def _records(
    ledger: Ledger, missing: set[str], undone: Iterable[str]
) -> Iterator[Drop | Restoration]:
    """Yields drops before restorations, so that an interrupted job restores no missing commit."""
    for is_missing, group in groupby(ledger.releases, lambda entry: entry.commit in missing):
        if is_missing:
            orders = [entry.order for entry in group]
            yield Drop(first=orders[-1], last=orders[0])
    yield from (Restoration(drop=drop) for drop in undone)
