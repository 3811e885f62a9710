"""Which verdicts a candidate may be released on."""

from greenflag.errors import Inconclusive, UserError
from greenflag.runtime.releases import drift
from greenflag.runtime.releases.baseline import HISTORY, baselines
from greenflag.runtime.releases.index import ReleaseEntry
from greenflag.runtime.releases.ledger import Ledger
from greenflag.runtime.releases.records import CheckRecord, Order
from greenflag.runtime.steps import verdicts
from greenflag.runtime.steps.context import JobContext

AGAIN = "Rerun all jobs, to compare with the latest release."
LOST_STANDING = {
    "withdrawn": "has since been withdrawn",
    "failed": "has since failed a nightly check",
    "held": "has since been held",
    "dropped": "has since left the branch",
}


def passed_checks(
    job: JobContext,
    ledger: Ledger,
    digest: str,
    content: str,
    order: Order,
    by_hand: tuple[str, ...],
) -> dict[str, CheckRecord]:
    """A verdict for each check on push. Raises unless all are passes that still count."""
    fresh, checks = verdicts.of_this_run(job, ledger.registry, by_hand), {}
    for name, planned in job.plan.push_checks.items():
        if checked := fresh.get(name):
            _require_pass(name, checked, digest)
            if planned.settings.command or checked.without_baseline:
                checks[name] = checked
                continue
            compared = _require_baseline(ledger, name, checked)
        else:
            compared, checked = _reused(job, ledger, name, content, digest)
        since = _released_since(job, ledger, name, checked, compared, order) if compared else ()
        checks[name] = checked.model_copy(update={"released_since": since})
    return checks


def _require_pass(name: str, checked: CheckRecord, digest: str) -> None:
    verdict = checked.verdict
    if verdict.subject.digest != digest or not checked.on_release_branch:
        raise UserError(f"The verdict of check {name} is for another image or branch.")
    if verdict.outcome != "pass":
        raise UserError(f"The verdict of check {name} is not a pass: it is {verdict.outcome}.")


def _require_baseline(ledger: Ledger, name: str, checked: CheckRecord) -> ReleaseEntry | None:
    """The release that a verdict compared with, if that could still be a baseline."""
    if checked.verdict.baseline is None:
        if ledger.releases:
            raise Inconclusive(f"Check {name} ran before the first release was made. {AGAIN}")
        return None
    baseline = ledger.find(checked.verdict.baseline)
    if baseline is None:
        raise Inconclusive(f"The baseline of check {name} is no longer on record. {AGAIN}")
    status = ledger.status(baseline)
    if status != "good" and baseline not in baselines(ledger, ledger.releases):
        raise Inconclusive(f"The baseline of check {name} {LOST_STANDING[status]}. {AGAIN}")
    return baseline


def _released_since(
    job: JobContext,
    ledger: Ledger,
    name: str,
    checked: CheckRecord,
    compared: ReleaseEntry,
    order: Order,
) -> tuple[str, ...]:
    """The tags of earlier pushes that were released while this one was checked.

    To check again after each would starve a busy branch. So this raises only if one of them gained
    something that this image, by its own verdict, does not have.
    """
    between = [entry for entry in ledger.releases if compared.order < entry.order < order]
    releases = ledger.read(filter(ledger.is_good, between), HISTORY)
    releases = [release for release in releases if release.content != compared.content]
    ours = None if checked.reused_from else checked.verdict
    for release in releases:
        if not (theirs := release.checks.get(name)):
            continue
        if lost := list(drift.lost_gains(ours, theirs.verdict, job.plan.checks[name].settings)):
            raise Inconclusive(
                f"{release.tag} was released during this run, and in check {name} it gained what "
                f"this image lacks: {', '.join(lost)}. {AGAIN}"
            )
    return tuple(release.tag for release in releases)


def _reused(
    job: JobContext, ledger: Ledger, name: str, content: str, digest: str
) -> tuple[ReleaseEntry, CheckRecord]:
    """A release with the same content, and its verdict.

    It is taken from the ledger, which only this job can write, whatever the build job claimed.
    """
    entry = next((entry for entry in ledger.releases if entry.content == content), None)
    if entry and not verdicts.attempts(job, name):
        twin = ledger.release(entry)
        checked = twin.checks.get(name)
        if checked and checked.definition == verdicts.definition(job.plan, name):
            # Its measurements are this digest's too, and the next check looks them up by digest.
            measurements = tuple(
                each.model_copy(update={"digest": digest}) if each.digest == twin.digest else each
                for each in checked.verdict.measurements
            )
            verdict = checked.verdict.model_copy(update={"measurements": measurements})
            source = checked.reused_from or twin.tag
            return entry, checked.model_copy(update={"verdict": verdict, "reused_from": source})
    raise UserError(f"Check {name} has not passed for {digest}, so nothing is released.")
