"""The reuse step: which checks need no GPU, decided before one is asked for."""

from greenflag.errors import GreenflagError
from greenflag.releases.ledger import Ledger
from greenflag.releases.records import Checked, Release
from greenflag.services.docker import quoted
from greenflag.services.hub import Hub
from greenflag.services.registry import Image
from greenflag.steps import verdicts
from greenflag.steps.content import content_of
from greenflag.steps.context import Job
from greenflag.steps.credentials import signed_in
from greenflag.steps.decisions import chosen
from greenflag.steps.plan import ACCEPT_NO_BASELINE, ACCEPT_SLOWDOWN


def reuse(job: Job, digest: str) -> None:
    # A missing reason is refused here, before a check has a GPU.
    decided = chosen(job, ACCEPT_SLOWDOWN) or chosen(job, ACCEPT_NO_BASELINE)
    reused = []
    with signed_in(job, "check") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        try:
            config = access.registry.config(Image(job.plan.image("candidates"), digest))
            latest = ledger.latest and ledger.release(ledger.latest)
            for name in () if decided else job.plan.push_checks:
                if _passed(job, ledger, name, content_of(config), latest):
                    reused.append(name)
        except GreenflagError as error:  # The check job meets it again, and says whose it is.
            print(f"Could not look for earlier verdicts:\n{quoted(str(error))}")
    job.output(reused=reused)


def reuse_nightly(job: Job) -> None:
    """Names the release to check. A pass or a failure is final, for that release and check."""
    with signed_in(job, "check") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        if ledger.latest is None:
            job.summarize("There is no release to check.")
            job.output(digest="", reused=[])
            return
        latest = ledger.release(ledger.latest)
        reused = [
            name
            for name, checked in ledger.results(latest).items()
            if name in job.plan.checks
            and job.plan.checks[name].settings.nightly
            and checked.verdict.outcome != "inconclusive"
            and _still_holds(job, name, checked, _revision(job, name))
        ]
    job.output(digest=latest.digest, reused=reused)


def _passed(job: Job, ledger: Ledger, name: str, content: str, latest: Release | None) -> bool:
    revision = _revision(job, name)
    checked = latest.checks.get(name) if latest and latest.content == content else None
    if checked and _still_holds(job, name, checked, revision):
        return True
    if job.on_release_branch:
        return False
    baseline = latest.digest if latest and not job.plan.checks[name].settings.command else None
    return verdicts.passed_before(job.plan, ledger.registry, name, content, revision, baseline)


def _still_holds(job: Job, name: str, checked: Checked, revision: str | None) -> bool:
    same_model = checked.verdict.subject.conditions.revision == revision
    return same_model and checked.definition == verdicts.definition(job.plan, name)


def _revision(job: Job, name: str) -> str | None:
    settings = job.plan.checks[name].settings
    return settings.model and Hub(job.env).resolve(settings.model, settings.revision)
