"""The nightly step: records and announces what the nightly checks found in a release."""

from greenflag.checks.verdict import worst
from greenflag.errors import Inconclusive, Refused, RunnerFault
from greenflag.releases import messages
from greenflag.releases.ledger import Ledger
from greenflag.releases.records import Nightly
from greenflag.steps import verdicts
from greenflag.steps.announce import announce
from greenflag.steps.context import Job
from greenflag.steps.credentials import signed_in
from greenflag.steps.spending import time_table


def nightly(job: Job, digest: str, verdicts_by_hand: tuple[str, ...] = ()) -> None:
    job.require_release_branch()
    with signed_in(job, "release") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        release = ledger.release(ledger.named(digest))
        checks = {
            name: checked
            for name, checked in verdicts.of_this_run(
                job, access.registry, verdicts_by_hand
            ).items()
            if checked.verdict.subject.digest == digest and checked.on_release_branch
        }
        missing = [
            name for name in job.plan.checks if verdicts.attempts(job, name) and name not in checks
        ]
        if not (checks or missing):
            job.summarize(f"{release.tag} has had its nightly checks already.")
            return
        night = Nightly(tag=release.tag, content=release.content, checks=checks)
        if checks:
            ledger.append(night)
    message = messages.nightly(job.plan.engine, night, missing)
    passed = night.passed and not missing
    announce(job, message, release.commit, "success" if passed else "failure", "nightly")
    job.summarize(time_table(job))
    if not passed:
        outcome = worst(checked.verdict.outcome for checked in checks.values())
        error = {"fail": Refused, "inconclusive": Inconclusive, "pass": RunnerFault}[outcome]
        raise error(f"{message.headline}.")
