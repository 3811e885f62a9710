"""The reuse step: which checks need no GPU, decided before one is asked for."""

from greenflag.clients.docker import quoted
from greenflag.clients.hub import Hub
from greenflag.clients.registry import Image
from greenflag.errors import GreenflagError
from greenflag.runtime.releases.index import cause_of
from greenflag.runtime.releases.ledger import Ledger
from greenflag.runtime.releases.records import CheckRecord, Release
from greenflag.runtime.steps import verdicts
from greenflag.runtime.steps.content import content_hash_of
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import signed_in
from greenflag.runtime.steps.decisions import accepted_checks


def reuse(job: JobContext, digest: str) -> None:
    accepted = accepted_checks(job, job.commit)
    reused = []
    with signed_in(job, "check") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        try:
            config = access.registry.config(Image(job.plan.image("candidates"), digest))
            latest = ledger.latest and ledger.release(ledger.latest)
            for name in job.plan.push_checks:
                if name not in accepted and _passed(
                    job, ledger, name, content_hash_of(config), latest
                ):
                    reused.append(name)
        except GreenflagError as error:  # The check job meets it again, and says whose it is.
            print(f"Could not look for earlier verdicts:\n{quoted(str(error))}")
    job.output(reused=reused)


def reuse_nightly(job: JobContext) -> None:
    """Names the release to check. A pass or a failure is final, unless someone accepts it.

    That is the newest on the branch that is not withdrawn. It may be held, since its pass is
    what ends the hold of an earlier failure.
    """
    with signed_in(job, "check") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        entries = (
            entry
            for entry in ledger.releases
            if entry.commit not in ledger.dropped and not ledger.is_withdrawn(entry.content)
        )
        if not (entry := next(entries, None)):
            job.summarize("There is no release to check.")
            job.output(digest="", reused=[])
            return
        newest = ledger.release(entry)
        accepted = accepted_checks(job, newest.commit)
        # Only a new pass ends a hold that began, or came back, after this release had passed.
        holding = {hold.cause for hold in ledger.holds_on(entry)}
        reused = [
            name
            for name, checked in ledger.results(newest).items()
            if name in job.plan.checks
            and job.plan.checks[name].settings.nightly
            and name not in accepted
            and checked.verdict.outcome != "inconclusive"
            and not (checked.verdict.outcome == "pass" and cause_of(name) in holding)
            and _still_holds(job, name, checked, _revision(job, name))
        ]
    job.output(digest=newest.digest, reused=reused)


def _passed(
    job: JobContext, ledger: Ledger, name: str, content: str, latest: Release | None
) -> bool:
    revision = _revision(job, name)
    checked = latest.checks.get(name) if latest and latest.content == content else None
    if checked and _still_holds(job, name, checked, revision):
        return True
    if job.on_release_branch:
        return False
    baseline = latest.digest if latest and not job.plan.checks[name].settings.command else None
    return verdicts.passed_before(job.plan, ledger.registry, name, content, revision, baseline)


def _still_holds(job: JobContext, name: str, checked: CheckRecord, revision: str | None) -> bool:
    same_model = checked.verdict.subject.conditions.revision == revision
    return same_model and checked.definition == verdicts.definition(job.plan, name)


def _revision(job: JobContext, name: str) -> str | None:
    settings = job.plan.checks[name].settings
    return settings.model and Hub(job.env).resolve(settings.model, settings.revision)
