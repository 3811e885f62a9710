"""The nightly step: records and announces what the nightly checks found in a release.

A failure also holds the later releases, and a pass ends the holds of earlier failures.
"""

from greenflag.errors import Inconclusive, RunnerFault, UserError
from greenflag.runtime.checks.verdict import worst
from greenflag.runtime.releases import messages
from greenflag.runtime.releases.index import ReleaseEntry, cause_of
from greenflag.runtime.releases.ledger import Ledger
from greenflag.runtime.releases.records import Clearance, Hold, Nightly
from greenflag.runtime.steps import verdicts
from greenflag.runtime.steps.announce import announce, latest_image, release_statuses
from greenflag.runtime.steps.branch import announce_moves, follow_branch
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import signed_in
from greenflag.runtime.steps.spending import time_table


def nightly(job: JobContext, digest: str, verdicts_by_hand: tuple[str, ...] = ()) -> None:
    job.require_release_branch()
    with signed_in(job, "release") as access:
        before = Ledger(access.registry, job.plan.image("releases"))
        entry = before.named(digest)
        release = before.release(entry)
        found = verdicts.of_this_run(job, access.registry, verdicts_by_hand)
        checks = {
            name: checked
            for name, checked in found.items()
            if checked.verdict.subject.digest == digest and checked.on_release_branch
        }
        missing = [
            name for name in job.plan.checks if verdicts.attempts(job, name) and name not in checks
        ]
        was_held = bool(before.holds_on(entry))
        night = Nightly(tag=release.tag, content=release.content, checks=checks)
        if checks:
            _record(before, entry, night)
        ledger = follow_branch(job, before.reloaded())
        if not (checks or missing):
            job.summarize(f"{release.tag} has had its nightly checks already.")
            announce_moves(job, before, ledger)
            return

        passed = night.passed and not missing
        statuses = {}
        if night.failed:
            statuses = release_statuses(ledger, ledger.held_by(entry.content), "failure")
        elif was_held:
            statuses = release_statuses(ledger, ledger.good_since(entry), "success")
        statuses[release.commit, "nightly"] = "success" if passed else "failure"
        message = messages.nightly(job.plan.engine, night, missing, latest_image(ledger))
    announce(job, message, statuses)
    job.summarize(time_table(job))
    if not passed:
        outcome = worst(checked.verdict.outcome for checked in checks.values())
        error = {"fail": UserError, "inconclusive": Inconclusive, "pass": RunnerFault}[outcome]
        raise error(f"{message.headline}.")


def _record(ledger: Ledger, entry: ReleaseEntry, night: Nightly) -> None:
    """Holds come first and clearances last, so that a job that is cut short frees nothing."""
    start = ledger.first_order[entry.content]
    for name in night.failed:
        ledger.append(Hold(tag=night.tag, content=entry.content, start=start, check=name))
    ledger.append(night)
    passed = {cause_of(name) for name, c in night.checks.items() if c.verdict.outcome == "pass"}
    for hold in ledger.holds_on(entry):
        if hold.cause in passed:
            ledger.append(Clearance(hold=hold.id, tag=night.tag, content=entry.content))
