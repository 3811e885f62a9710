"""What a check compares an image with, and the earlier evidence that it may use."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from greenflag.clients.registry_session import RegistryError
from greenflag.errors import Inconclusive, UserError
from greenflag.runtime.checks.measurement import Conditions, Measurement
from greenflag.runtime.checks.verdict import Verdict
from greenflag.runtime.releases import drift
from greenflag.runtime.releases.index import ReleaseEntry
from greenflag.runtime.releases.ledger import Ledger
from greenflag.runtime.releases.records import CheckRecord, Release

HISTORY = 16
"""Recent releases that supply the trend, and measurements from each of a node's GPUs."""
WAY_OUT = (
    "To go on without a baseline, run `greenflag releases accept ENGINE no-baseline` "
    "with this commit and check."
)


class CheckHistoryEntry(NamedTuple):
    """What one check found in a release."""

    release: Release
    checked: CheckRecord

    @property
    def digest(self) -> str:
        return self.release.digest


@dataclass(frozen=True)
class Controls:
    baseline: Release | None = None
    reference: Release | None = None
    history: tuple[Verdict, ...] = ()
    """This check's verdicts of earlier releases, oldest first."""
    stored: tuple[Measurement, ...] = ()
    accuracy_reference: CheckHistoryEntry | None = None
    """Does not move with `reference`, so that a change in speed forgives no loss of accuracy."""


def choose_controls(
    ledger: Ledger,
    check: str,
    conditions: Conditions,
    pinned: str | None,
    nightly_of: ReleaseEntry | None = None,
) -> Controls:
    """For a candidate, or with `nightly_of` for a release. Only records in the ledger count."""
    with _readable():
        if nightly_of:
            baseline, earlier = _nightly_baseline(ledger, check, nightly_of)
        else:
            baseline, earlier = _push_baseline(ledger, check)
        if baseline is None:
            return Controls()
        reference, accuracy = None, None
        if pinned:
            reference = _pinned(ledger, pinned)
        elif earlier and _same_setup(earlier[0].checked, conditions):
            reference = _usable(ledger, _speed_reference(earlier))
            accuracy = _accuracy_reference(ledger, check, earlier[0])
        if reference and reference.content == baseline.content:
            reference = None

    results = [each.checked for each in earlier]
    own = [reference.checks[check]] if reference and check in reference.checks else []
    stored = [m for each in results + own for m in each.verdict.measurements]
    history = [each.verdict for each in reversed(results) if not each.reused_from]
    return Controls(baseline, reference, tuple(history), tuple(stored), accuracy)


def baselines(ledger: Ledger, entries: Sequence[ReleaseEntry]) -> Iterator[ReleaseEntry]:
    """The good ones of `entries`, or if there is none, those that a force-push dropped.

    A rebase of the whole branch drops every release, and is when a comparison matters most.
    """
    if any(map(ledger.is_good, entries)):
        return filter(ledger.is_good, entries)
    not_held = (entry for entry in entries if not ledger.holds_on(entry))
    return (entry for entry in not_held if ledger.status(entry) == "dropped")


def _push_baseline(ledger: Ledger, check: str) -> tuple[Release | None, list[CheckHistoryEntry]]:
    recent = ledger.read(baselines(ledger, ledger.releases), HISTORY)
    if recent:
        return recent[0], [
            CheckHistoryEntry(r, r.checks[check]) for r in recent if check in r.checks
        ]
    if ledger.releases:
        raise Inconclusive(f"Every release has been withdrawn, has failed or is held. {WAY_OUT}")
    if ledger.registry.tags(ledger.images):
        raise Inconclusive(f"{ledger.images.repository} has tags but no records. {WAY_OUT}")
    return None, []


def _nightly_baseline(
    ledger: Ledger, check: str, subject: ReleaseEntry
) -> tuple[Release | None, list[CheckHistoryEntry]]:
    """The last good release that passed this check, or else the last good one."""
    before = [
        e for e in ledger.releases if e.order <= subject.order and e.content != subject.content
    ]
    if not before:
        return None, []
    checked = (entry for entry in baselines(ledger, before) if entry.content in ledger.nightlies)
    passed = list(_passes(ledger, check, islice(checked, HISTORY)))
    if passed:
        return passed[0].release, passed
    if entry := next(baselines(ledger, before), None):
        return ledger.release(entry), []
    raise Inconclusive(f"Every earlier release is withdrawn, has failed or is held. {WAY_OUT}")


def _passes(
    ledger: Ledger, check: str, entries: Iterable[ReleaseEntry]
) -> Iterator[CheckHistoryEntry]:
    for release in ledger.read(entries):
        checked = ledger.results(release).get(check)
        if checked and checked.verdict.outcome == "pass":
            yield CheckHistoryEntry(release, checked)


def _pinned(ledger: Ledger, name: str) -> Release:
    """A person chose it, so it may be held or dropped, but not known to be bad."""
    entry = ledger.named(name)
    causes = {"withdrawn": "was withdrawn", "failed": "failed a nightly check"}
    if cause := causes.get(ledger.status(entry)):
        raise UserError(f"The check's `reference`, {name}, {cause}. Name another release.")
    return ledger.release(entry)


def _same_setup(last: CheckRecord, conditions: Conditions) -> bool:
    then = last.verdict.subject.conditions
    return (then.model, then.flags) == (conditions.model, conditions.flags)


def _usable(ledger: Ledger, digest: str | None) -> Release | None:
    """A reference outlasts a rebase, or each one would forgive the losses before it."""
    entry = ledger.find(digest or "")
    return ledger.release(entry) if entry and ledger.status(entry) in ("good", "dropped") else None


def _speed_reference(earlier: Sequence[CheckHistoryEntry]) -> str | None:
    """Each release hands its reference on, until one is faster or a slowdown is accepted."""
    last = earlier[0].checked.verdict
    if last.accepted:
        return None
    # Releases between the last one and its baseline were checked side by side with it.
    digests = [each.digest for each in earlier]
    since = digests.index(last.baseline) if last.baseline in digests else 1
    for each in earlier[:since]:
        if drift.is_faster(each.checked.verdict):
            return each.digest
    return last.reference or last.baseline


def _accuracy_reference(ledger: Ledger, check: str, last: CheckHistoryEntry) -> CheckHistoryEntry:
    """Each release hands this on too, until one is more accurate or the questions change."""
    verdict = last.checked.verdict
    carried = last.checked.accuracy_reference or verdict.reference or verdict.baseline
    release = _usable(ledger, carried)
    if release and (checked := ledger.results(release).get(check)):
        answers = drift.paired_answers(verdict, checked.verdict)
        if answers and not drift.is_more_accurate(*answers):
            return CheckHistoryEntry(release, checked)
    return last


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except RegistryError as error:
        if error.is_outage:
            raise
        raise Inconclusive(f"The baseline cannot be read. {error}") from error
