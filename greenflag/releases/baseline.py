"""What a check compares an image with, and the earlier evidence that it may use."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from greenflag.checks.measurement import Conditions, Measurement
from greenflag.checks.verdict import Verdict
from greenflag.errors import Inconclusive, Refused
from greenflag.releases.ledger import Entry, Ledger
from greenflag.releases.records import Checked, Release
from greenflag.services.registry_session import RegistryError

HISTORY = 16
"""Recent releases that supply the trend, and measurements from each of a node's GPUs."""
WAY_OUT = "To go on without a baseline, run `greenflag releases accept ENGINE no-baseline`."


@dataclass(frozen=True)
class Comparison:
    baseline: Release | None = None
    reference: Release | None = None
    history: tuple[Verdict, ...] = ()
    """This check's verdicts of earlier releases, oldest first."""
    stored: tuple[Measurement, ...] = ()


def comparison(
    ledger: Ledger,
    check: str,
    conditions: Conditions,
    pinned: str | None,
    nightly_of: Entry | None = None,
) -> Comparison:
    """For a candidate, or with `nightly_of` for a release. Only records in the ledger count."""
    with _readable():
        if nightly_of:
            baseline, earlier = _nightly_baseline(ledger, check, nightly_of)
        else:
            baseline, earlier = _push_baseline(ledger, check)
        if baseline is None:
            return Comparison()
        carried = _carried_pin(earlier[0], conditions) if earlier else None
        reference = _reference(ledger, pinned, carried, baseline)

    own = [reference.checks[check]] if reference and check in reference.checks else []
    stored = [m for each in earlier + own for m in each.verdict.measurements]
    history = [each.verdict for each in reversed(earlier) if not each.reused_from]
    return Comparison(baseline, reference, tuple(history), tuple(stored))


def _push_baseline(ledger: Ledger, check: str) -> tuple[Release | None, list[Checked]]:
    recent = ledger.read(ledger.good[:HISTORY])
    if recent:
        return recent[0], [each.checks[check] for each in recent if check in each.checks]
    if ledger.releases:
        raise Inconclusive(f"Every release has been withdrawn. {WAY_OUT}")
    if ledger.registry.tags(ledger.images):
        raise Inconclusive(f"{ledger.images.repository} has tags but no records. {WAY_OUT}")
    return None, []


def _nightly_baseline(
    ledger: Ledger, check: str, subject: Entry
) -> tuple[Release | None, list[Checked]]:
    """The last release that passed this check, so that a failure does not become the standard."""

    def before(entries: list[Entry]) -> list[Entry]:
        return [e for e in entries if e.order <= subject.order and e.content != subject.content]

    passed = [
        (release, checked)
        for release in ledger.read(before(ledger.checked_nightly)[:HISTORY])
        if (checked := ledger.results(release).get(check)) and checked.verdict.outcome == "pass"
    ]
    if passed:
        return passed[0][0], [checked for _, checked in passed]
    return next(iter(ledger.read(before(ledger.good)[:1])), None), []


def _reference(
    ledger: Ledger, pinned: str | None, carried: str | None, baseline: Release
) -> Release | None:
    entry = ledger.named(pinned) if pinned else ledger.find(carried or "")
    if pinned and entry not in ledger.good:
        raise Refused(f"The check's `reference`, {pinned}, was withdrawn. Name another release.")
    if entry and entry in ledger.good and entry.content != baseline.content:
        return ledger.release(entry)
    return None


def _carried_pin(last: Checked, conditions: Conditions) -> str | None:
    """Each release hands its reference on, until a slowdown is accepted or the check changes."""
    verdict, then = last.verdict, last.verdict.subject.conditions
    if verdict.accepted or (then.model, then.flags) != (conditions.model, conditions.flags):
        return None
    return verdict.reference or verdict.baseline


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except RegistryError as error:
        if error.is_outage:
            raise
        raise Inconclusive(f"The baseline cannot be read. {error}") from error
