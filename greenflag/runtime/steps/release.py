"""The release step: a verified digest gets a tag, a record and an announcement.

Each part can run twice, so a job that was cut short is finished by running it again.
"""

from greenflag.clients.registry import Image
from greenflag.clients.registry_session import RegistryError
from greenflag.contract.plan import COMMIT_LABEL
from greenflag.errors import UserError
from greenflag.runtime.releases import messages
from greenflag.runtime.releases.baseline import HISTORY
from greenflag.runtime.releases.index import SHORT, WITHDRAWN, short_digest
from greenflag.runtime.releases.ledger import REBUILD_DIGITS, Ledger
from greenflag.runtime.releases.records import Order, Release, VersionedRecord
from greenflag.runtime.releases.store import write_record
from greenflag.runtime.steps.announce import announce, latest_image
from greenflag.runtime.steps.branch import (
    ReleaseBranch,
    announce_moves,
    can_read_branch,
    follow_branch,
)
from greenflag.runtime.steps.content import content_hash_of, label
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import signed_in
from greenflag.runtime.steps.release_checks import passed_checks
from greenflag.runtime.steps.timings import Timings


def release(job: JobContext, digest: str, verdicts_by_hand: tuple[str, ...] = ()) -> None:
    job.require_release_branch()
    timings = Timings()
    with signed_in(job, "release") as access:
        with timings.phase("release"):
            before = Ledger(access.registry, job.plan.image("releases"))
            ledger = follow_branch(job, before)
            if can_read_branch(job) and not ReleaseBranch(job, ledger).holds(job.commit):
                raise UserError(
                    f"A force-push has taken {job.commit[:SHORT]} off the branch "
                    f"{job.plan.release_branch}, so it is not released."
                )
            record = _release_once(job, ledger, digest, verdicts_by_hand)
            # Again, since a force-push during the copy found no record to drop.
            ledger = follow_branch(job, ledger.reloaded())
        job.output(**{"tag": record.tag, "timings-release": timings.json()})
        _announce_once(job, ledger, record)
        announce_moves(job, before, ledger)


def _release_once(
    job: JobContext, ledger: Ledger, digest: str, by_hand: tuple[str, ...]
) -> Release:
    """A commit that has a release gets another only for new content, as after a new base image."""
    earlier = ledger.of_commit(job.commit)
    same = next((entry for entry in earlier if entry.digest == short_digest(digest)), None)
    content = same.content if same else _content(job, ledger, digest)
    _require_not_bad(ledger, content)
    if earlier and (same or earlier[0].content == content):
        record = ledger.release(same or earlier[0])
        print(f"This commit is already released, as {record.tag} ({record.digest}).")
        return record

    # A withdrawal from before there were holds would not hold the same source, built again.
    with_holds = {hold.content for hold in ledger.holds if hold.cause == WITHDRAWN}
    for entry in earlier:
        if entry.content not in with_holds:
            _require_not_withdrawn(ledger, entry.content)

    subject, committed = job.describe_commit()
    order = _order(job, ledger, committed)
    checks = passed_checks(job, ledger, digest, content, order, by_hand)
    record = Release(
        tag=_tag(job, ledger, digest),
        digest=digest,
        content=content,
        commit=job.commit,
        subject=subject[: messages.MAX_QUOTE],
        order=order,
        run_url=job.run_url,
        checks=checks,
        nightly_models={
            name: check.settings.model or ""
            for name, check in job.plan.checks.items()
            if check.settings.nightly
        },
    )
    ledger.append(record)
    return record


def _content(job: JobContext, ledger: Ledger, digest: str) -> str:
    config = ledger.registry.config(Image(job.plan.image("candidates"), digest))
    if (built := label(config, COMMIT_LABEL)) != job.commit:
        raise UserError(f"{digest} was built from commit {built}, not from {job.commit}.")
    return content_hash_of(config)


def _require_not_withdrawn(ledger: Ledger, content: str) -> None:
    if withdrawal := ledger.withdrawal(content):
        raise UserError(f"This image was withdrawn as {withdrawal.tag}. Push a fix.")


def _require_not_bad(ledger: Ledger, content: str) -> None:
    _require_not_withdrawn(ledger, content)
    for name, checked in ledger.nightly_results(content).items():
        if checked.verdict.outcome == "fail":
            raise UserError(f"This image has failed the nightly check {name}. Push a fix.")


def _order(job: JobContext, ledger: Ledger, committed: int) -> Order:
    """The release's place. An older commit goes before a newer one, whenever its run began."""
    if earlier := ledger.of_commit(job.commit):
        run, time = earlier[0].order
        return run, time + 1
    # By hand there is no run, so the commit's time alone places the release.
    run = int(job.env.get("GITHUB_RUN_ID") or 0) or max(
        (entry.order[0] for entry in ledger.releases), default=0
    )
    # After a force-push back to this commit, earlier runs have released newer ones.
    before = [entry for entry in ledger.releases if entry.order[0] < run]
    if can_read_branch(job) and (
        newer := ReleaseBranch(job, ledger).descendants(job.commit, before)
    ):
        run = max(newer[-1].order[0] - 1, 0)
    return run, committed


def _tag(job: JobContext, ledger: Ledger, digest: str) -> str:
    """Copies the candidate to its commit's tag, or if another image has that, to a longer one."""
    registry, plain = ledger.registry, f"{job.plan.stack}-{job.commit[:SHORT]}"
    for tag in (plain, f"{plain}-{short_digest(digest)[:REBUILD_DIGITS]}"):
        target = ledger.images.at(tag)
        if registry.digest(target) is None:  # Someone else's registry may let a tag move.
            try:
                registry.copy(Image(job.plan.image("candidates"), digest), target)
            except RegistryError:
                if registry.digest(target) is None:
                    raise
        if registry.digest(target) == digest:
            return tag
    raise UserError(f"{target} is another image already, and a tag never moves. Push a new commit.")


def _announce_once(job: JobContext, ledger: Ledger, record: Release) -> None:
    receipt = Image(f"{ledger.images.repository}-announced", record.tag)
    if ledger.registry.digest(receipt):
        job.summarize(f"{record.tag} was released and announced by an earlier job.")
        return
    entry = ledger.named(record.digest)
    status, latest = ledger.status(entry), latest_image(ledger)
    if status == "held":
        holds = [ledger.hold(hold) for hold in ledger.holds_on(entry)]
        message = messages.held(job.plan.engine, record, holds, latest)
        announce(job, message, {(record.commit, "release"): "failure"})
    elif status == "good" and latest:
        earlier = ledger.read((e for e in ledger.good() if e.order < record.order), HISTORY)
        message = messages.released(
            job.plan.engine, ledger.images, record, earlier, latest.reference
        )
        announce(job, message, {(record.commit, "release"): "success"})
    else:
        job.summarize(f"{record.tag} is not announced, since by now it is {status}.")
        return
    write_record(ledger.registry, receipt, VersionedRecord())
