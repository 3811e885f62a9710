"""The release step: a verified digest gets its commit's tag, a record and an announcement.

Each part can run twice, so a job that was cut short is finished by running it again.
"""

from greenflag.errors import Inconclusive, Refused
from greenflag.releases import messages
from greenflag.releases.baseline import HISTORY
from greenflag.releases.ledger import SHORT, Ledger, write_record
from greenflag.releases.records import Checked, Release, Stored
from greenflag.services.registry import Image, Registry
from greenflag.services.registry_session import RegistryError
from greenflag.steps import verdicts
from greenflag.steps.announce import announce
from greenflag.steps.content import content_of, label
from greenflag.steps.context import Job
from greenflag.steps.credentials import signed_in
from greenflag.steps.plan import COMMIT_LABEL
from greenflag.steps.timings import Timings


def release(job: Job, digest: str, verdicts_by_hand: tuple[str, ...] = ()) -> None:
    job.require_release_branch()
    timings = Timings()
    with signed_in(job, "release") as access:
        registry = access.registry
        with timings.phase("release"):
            ledger = Ledger(registry, job.plan.image("releases"))
            if entry := ledger.find(job.commit):
                record = ledger.release(entry)
                _require_not_withdrawn(ledger, record.content)
                print(f"This commit is already released, as {record.tag} ({record.digest}).")
            else:
                record = _verified(job, ledger, digest, verdicts_by_hand)
                _tag(registry, Image(job.plan.image("candidates"), digest), ledger.images, record)
                ledger.append(record)
        job.output(**{"tag": record.tag, "timings-release": timings.json()})
        _announce_once(job, Ledger(registry, ledger.images.repository), record)


def _verified(job: Job, ledger: Ledger, digest: str, by_hand: tuple[str, ...]) -> Release:
    """The record of this release, if the candidate has earned one."""
    config = ledger.registry.config(Image(job.plan.image("candidates"), digest))
    if (built := label(config, COMMIT_LABEL)) != job.commit:
        raise Refused(f"{digest} was built from commit {built}, not from {job.commit}.")
    content = content_of(config)
    _require_not_withdrawn(ledger, content)

    fresh, checks = verdicts.of_this_run(job, ledger.registry, by_hand), {}
    for name in job.plan.push_checks:
        if name in fresh:
            _require_fit(job, ledger, name, fresh[name], digest)
            checks[name] = fresh[name]
        else:
            checks[name] = _reused(job, ledger, name, content, digest)

    # By hand there is no run, so the commit's time alone places the release.
    run = int(job.env.get("GITHUB_RUN_ID") or 0) or max(
        (entry.order[0] for entry in ledger.releases), default=0
    )
    subject, committed = job.describe_commit()
    return Release(
        tag=f"{job.plan.stack}-{job.commit[:SHORT]}",
        digest=digest,
        content=content,
        commit=job.commit,
        subject=subject[: messages.MAX_QUOTE],
        order=(run, committed),
        run_url=job.run_url,
        checks=checks,
    )


def _require_not_withdrawn(ledger: Ledger, content: str) -> None:
    if withdrawal := ledger.withdrawal(content):
        raise Refused(f"This image was withdrawn as {withdrawal.tag}. Push a fix.")


def _require_fit(job: Job, ledger: Ledger, name: str, checked: Checked, digest: str) -> None:
    verdict = checked.verdict
    if verdict.subject.digest != digest or not checked.on_release_branch:
        raise Refused(f"The verdict of check {name} is for another image or branch.")
    if verdict.outcome != "pass":
        raise Refused(f"The verdict of check {name} is not a pass: it is {verdict.outcome}.")
    if job.plan.checks[name].settings.command or checked.without_baseline:
        return
    again = "Rerun all jobs, to compare with the latest release."
    if verdict.baseline is None and ledger.releases:
        raise Inconclusive(f"Check {name} ran before the first release was made. {again}")
    if verdict.baseline and ledger.find(verdict.baseline) not in ledger.good:
        raise Inconclusive(f"The baseline of check {name} has since been withdrawn. {again}")


def _reused(job: Job, ledger: Ledger, name: str, content: str, digest: str) -> Checked:
    """Taken from the ledger, which only this job can write, whatever the build job claimed."""
    twins = [entry for entry in ledger.good if entry.content == content][:1]
    for twin in ledger.read(twins) if not verdicts.attempts(job, name) else ():
        checked = twin.checks.get(name)
        if checked and checked.definition == verdicts.definition(job.plan, name):
            # Its measurements are this digest's too, and the next check looks them up by digest.
            measurements = tuple(
                each.model_copy(update={"digest": digest}) if each.digest == twin.digest else each
                for each in checked.verdict.measurements
            )
            verdict = checked.verdict.model_copy(update={"measurements": measurements})
            source = checked.reused_from or twin.tag
            return checked.model_copy(update={"verdict": verdict, "reused_from": source})
    raise Refused(f"Check {name} has not passed for {digest}, so nothing is released.")


def _tag(registry: Registry, candidate: Image, images: Image, record: Release) -> None:
    target = images.at(record.tag)
    if registry.digest(target) is None:  # Someone else's registry may let a tag move.
        try:
            registry.copy(candidate, target)
        except RegistryError:
            if registry.digest(target) is None:
                raise
    if (held := registry.digest(target)) != record.digest:
        raise Refused(
            f"{target} is already {held}, from another run of this commit, and a tag never moves. "
            "If that run's release job was cut short, rerun it."
        )


def _announce_once(job: Job, ledger: Ledger, record: Release) -> None:
    receipt = Image(f"{ledger.images.repository}-announced", record.tag)
    if ledger.registry.digest(receipt):
        job.summarize(f"{record.tag} was released and announced by an earlier job.")
        return
    newer = [entry for entry in ledger.good if entry.order > record.order]
    older = [entry for entry in ledger.good if entry.order < record.order]
    latest = ledger.release(newer[0]) if newer else record
    earlier = ledger.read(older[:HISTORY])
    message = messages.released(job.plan.engine, ledger.images, record, earlier, latest.tag)
    announce(job, message, record.commit, "success")
    write_record(ledger.registry, receipt, Stored())
