"""The branch step: records which released commits the release branch no longer holds.

Readers of the ledger cannot ask GitHub, so every job that writes to it brings it up to date.
"""

from collections.abc import Iterator

from greenflag.errors import Refused
from greenflag.releases import messages
from greenflag.releases.index import SHORT, Entry
from greenflag.releases.ledger import Ledger
from greenflag.releases.records import Drop, Restoration
from greenflag.steps.announce import announce, latest_image, release_statuses
from greenflag.steps.context import Job
from greenflag.steps.credentials import signed_in

DEPTH = 4
"""Good releases to confirm. Those before them are their ancestors, or were dropped earlier."""
MAX_PASSES = 3


class Branch:
    """The release branch on GitHub, at the moment when this is made."""

    def __init__(self, job: Job) -> None:
        self._github, self._path = job.github(), f"repos/{job.plan.repository}"
        # The full ref, since a tag may have the branch's name.
        ref = f"refs/heads/{job.plan.release_branch}"
        newest = self._github.get(f"/{self._path}/commits", sha=ref, per_page=100)
        self._head: str = newest[0]["sha"]
        self._recent = {commit["sha"][:SHORT] for commit in newest}

    def holds(self, commit: str) -> bool:
        return commit[:SHORT] in self._recent or self.is_ancestor(commit, self._head)

    def holds_release(self, ledger: Ledger, entry: Entry) -> bool:
        return entry.commit in self._recent or self.holds(ledger.release(entry).commit)

    def is_ancestor(self, commit: str, of: str) -> bool:
        """GitHub answers 404 for unrelated histories, and for a commit that it has deleted."""
        # In this direction an ancestor has no diff, which after an upstream merge would be huge.
        found = self._github.read(f"{self._path}/compare/{of}...{commit}?per_page=1")
        return found is not None and found["status"] in ("behind", "identical")


def can_read_branch(job: Job) -> bool:
    """Not by hand, and not with the permissions of the first version of the workflow."""
    return job.workflow_version >= 2


def branch(job: Job) -> None:
    job.require_release_branch()
    if not can_read_branch(job):
        raise Refused("This step asks GitHub about the branch, and has nothing to do by hand.")
    with signed_in(job, "release") as access:
        before = Ledger(access.registry, job.plan.image("releases"))
        announce_moves(job, before, follow_branch(job, before))


def follow_branch(job: Job, ledger: Ledger) -> Ledger:
    """Records drops and restorations, and returns the ledger with them in it.

    After a change it looks again, in case the branch has moved meanwhile.
    """
    ledger.store.repair()
    for _ in range(MAX_PASSES):
        find = _changes_on_github if can_read_branch(job) else _drops_of_this_push
        if not (records := list(find(job, ledger))):
            break
        for record in records:
            ledger.append(record)
        ledger = ledger.reloaded()
    return ledger


def announce_moves(job: Job, before: Ledger, after: Ledger) -> None:
    """Says what `follow_branch` found, if anything."""
    dropped = [commit for commit in after.drops if commit not in before.drops]
    restored = [commit for commit in before.drops if commit not in after.drops]
    if dropped or restored:
        back = (e for e in after.releases if e.commit in restored and after.status(e) == "good")
        message = messages.branch_moved(job.plan.engine, dropped, restored, latest_image(after))
        announce(job, message, release_statuses(after, back, "success"))


def _changes_on_github(job: Job, ledger: Ledger) -> Iterator[Drop | Restoration]:
    if not ledger.releases:
        return
    now, confirmed = Branch(job), 0
    held: dict[str, bool] = {}
    for entry in ledger.releases:
        if entry.commit not in held:
            held[entry.commit] = now.holds_release(ledger, entry)
            drops = ledger.drops.get(entry.commit, [])
            if held[entry.commit]:
                yield from (Restoration(drop=drop) for drop in drops)
            elif not drops:
                yield Drop(commit=entry.commit)
        confirmed += held[entry.commit] and ledger.status(entry) == "good"
        if confirmed == DEPTH:
            return


def _drops_of_this_push(job: Job, ledger: Ledger) -> Iterator[Drop]:
    """What the event alone shows: a force-push to a released commit drops those that followed."""
    own = ledger.of_commit(job.commit)
    if not (own and job.payload.get("forced") and job.attempt == 1):
        return
    run = int(job.env["GITHUB_RUN_ID"])
    followed = {e.commit for e in ledger.releases if own[-1].order < e.order < (run, 0)}
    for commit in sorted(followed - {own[0].commit, *ledger.drops}):
        yield Drop(commit=commit)
