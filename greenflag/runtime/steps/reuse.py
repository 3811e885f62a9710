"""The reuse step: finds the checks that need not run, before any GPU is requested."""

from greenflag.clients.hub import Hub
from greenflag.clients.registry import Image
from greenflag.errors import GreenflagError
from greenflag.runtime.releases.index import cause_of
from greenflag.runtime.releases.ledger import Ledger
from greenflag.runtime.releases.records import CheckRecord, Release
from greenflag.runtime.steps import verdicts
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import signed_in
from greenflag.runtime.steps.decisions import accepted_checks
from greenflag.runtime.steps.image_config import read_config
from greenflag.text import quoted


def reuse(job: JobContext, digest: str | None) -> None:
    """Outputs the checks that need not run: for a candidate, or with no digest, at night."""
    if digest:
        reuse_on_push(job, digest)
    else:
        reuse_nightly(job)


def reuse_on_push(job: JobContext, digest: str) -> None:
    """Outputs the checks on push that the candidate's content has already passed."""
    accepted = accepted_checks(job, job.commit)
    reused = []
    with signed_in(job, "check") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        try:
            config = read_config(access.registry, Image(job.plan.image("candidates"), digest))
            latest = ledger.latest and ledger.release(ledger.latest)
            for name in job.plan.push_checks:
                if name not in accepted and _passed(job, ledger, name, config.content_hash, latest):
                    reused.append(name)
        except GreenflagError as error:  # The check job gets the same error, and reports it.
            print(f"Could not look for earlier verdicts:\n{quoted(str(error))}")
    job.output(reused=reused)


def reuse_nightly(job: JobContext) -> None:
    """Outputs the release to check at night, and the checks that it already has a result for.

    That is the newest release on the branch that is not withdrawn. It may be held, since its pass
    ends the hold of an earlier failure. A pass or a failure is final, unless someone accepts it.
    """
    with signed_in(job, "check") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        entries = (each for each in ledger.on_branch if not ledger.is_withdrawn(each.content_hash))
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
            for name, result in ledger.results(newest).items()
            if name in job.plan.checks
            and job.plan.checks[name].settings.nightly
            and name not in accepted
            and result.verdict.outcome != "inconclusive"
            and not (result.verdict.outcome == "pass" and cause_of(name) in holding)
            and _is_current(job, name, result, _revision(job, name))
        ]
    job.output(digest=newest.digest, reused=reused)


def _passed(
    job: JobContext, ledger: Ledger, name: str, content_hash: str, latest: Release | None
) -> bool:
    """Whether this content passed the check before. The release branch trusts only the ledger."""
    revision = _revision(job, name)
    result = latest.checks.get(name) if latest and latest.content_hash == content_hash else None
    if result and _is_current(job, name, result, revision):
        return True
    if job.on_release_branch:
        return False
    baseline = latest.digest if latest and not job.plan.checks[name].settings.command else None
    return verdicts.passed_before(job.plan, ledger.registry, name, content_hash, revision, baseline)


def _is_current(job: JobContext, name: str, result: CheckRecord, revision: str | None) -> bool:
    """Whether a result was reached with today's settings and model revision."""
    same_model = result.verdict.subject.conditions.revision == revision
    return same_model and result.config_hash == job.plan.config_hash(name)


def _revision(job: JobContext, name: str) -> str | None:
    settings = job.plan.checks[name].settings
    return settings.model and Hub(job.env).resolve(settings.model, settings.revision)
