"""The withdraw step. The tag stays, since it cannot be removed; the records end its standing."""

from greenflag.contract.plan import COMMIT_LABEL
from greenflag.errors import UserError
from greenflag.runtime.releases import messages
from greenflag.runtime.releases.index import WITHDRAWN
from greenflag.runtime.releases.ledger import COMMIT_OR_TAG, Ledger
from greenflag.runtime.releases.records import Hold, Order, Withdrawal
from greenflag.runtime.steps.announce import announce, latest_image, release_statuses
from greenflag.runtime.steps.branch import ReleaseBranch, can_read_branch, follow_branch
from greenflag.runtime.steps.content import content_hash_of, label
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import signed_in
from greenflag.runtime.steps.decisions import decision


def withdraw(job: JobContext, tag: str, reason: str) -> None:
    job.require_release_branch()
    decided = decision(job, reason)
    with signed_in(job, "release") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        commit, content = _identify(ledger, tag)
        recorded = ledger.withdrawal(content)
        withdrawal = recorded or Withdrawal(tag=tag, content=content, decision=decided)
        if not any(hold.content == content and hold.cause == WITHDRAWN for hold in ledger.holds):
            start = ledger.first_order.get(content) or _unrecorded_start(job, ledger, commit)
            # First, since it alone is enough if the job is cut short.
            ledger.append(Hold(tag=tag, content=content, start=start, decision=decided))
        if not recorded:
            ledger.append(withdrawal)

        ledger = follow_branch(job, ledger.reloaded())
        twins = [entry for entry in ledger.releases if entry.content == content]
        later = [entry for entry in ledger.held_by(content) if entry.content != content]
        message = messages.withdrawn(
            job.plan.engine,
            withdrawal,
            [entry.commit for entry in twins if not commit.startswith(entry.commit)],
            [entry.commit for entry in later],
            latest_image(ledger),
        )
        statuses = release_statuses(ledger, twins + later, "failure")
    announce(job, message, statuses if twins else statuses | {(commit, "release"): "failure"})


def _identify(ledger: Ledger, tag: str) -> tuple[str, str]:
    """The commit and content behind a tag. A job that was cut short leaves one with no record."""
    if entry := ledger.find(tag):
        release = ledger.release(entry)
        if release.tag != tag:  # Such as another stack's tag for the same commit.
            raise UserError(f"There is no release {tag!r}. Did you mean {release.tag}?")
        return release.commit, release.content
    if COMMIT_OR_TAG.fullmatch(tag) and tag in ledger.registry.tags(ledger.images):
        config = ledger.registry.config(ledger.images.at(tag))
        if commit := label(config, COMMIT_LABEL):
            return commit, content_hash_of(config)
    raise ledger.unknown(tag)


def _unrecorded_start(job: JobContext, ledger: Ledger, commit: str) -> Order:
    """Where the hold starts for a tag with no record: at the first release that has its commit."""
    on_branch = [entry for entry in ledger.releases if entry.commit not in ledger.dropped]
    if not (on_branch and can_read_branch(job)):
        return (0, 0)  # Any release may have it.
    later = ReleaseBranch(job, ledger).descendants(commit, on_branch)
    run, time = ledger.releases[0].order
    return min((entry.order for entry in later), default=(run, time + 1))
