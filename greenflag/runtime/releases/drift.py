"""Finds gains and losses in the verdicts of releases that were never compared with each other."""

from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

from greenflag.runtime.checks.measurement import Measurement
from greenflag.runtime.checks.verdict import VariantRole, Verdict
from greenflag.settings.checks import Check

MIN_GAIN = 3
"""In percent. Smaller gains move the reference once they have added up to this."""
ACCURACY_Z = 2.5
"""How sure a gain in accuracy must be, so that the reference does not settle on a lucky score."""
HIGHER_IS_BETTER = ("tok/s", "%")


class Gain(NamedTuple):
    """A change, turned so that more is better."""

    least: float
    estimate: float
    most: float
    unit: str


def gains(verdict: Verdict, against: VariantRole) -> dict[str, Gain]:
    """By metric."""
    found = {}
    for metric in verdict.metrics:
        sign = 1 if metric.unit in HIGHER_IS_BETTER else -1
        for change in metric.changes:
            if change.against == against:
                least, most = sorted((sign * change.low, sign * change.high))
                found[metric.name] = Gain(least, sign * change.estimate, most, change.unit)
    return found


def is_faster(verdict: Verdict) -> bool:
    """Whether a release beat its reference, by more in one metric than it lost in any other.

    Moving the reference forgives the losses so far, so a smaller gain must not move it.
    """
    against: VariantRole = "reference" if verdict.reference else "baseline"
    speed = [gain for gain in gains(verdict, against).values() if gain.unit == "%"]
    if not speed:
        return False
    worst_loss = max(-gain.estimate for gain in speed)
    return max(gain.least for gain in speed) > max(MIN_GAIN, worst_loss)


def lost_gains(ours: Verdict | None, theirs: Verdict, check: Check) -> Iterator[str]:
    """The metrics in which a release gained, and a later image with an older baseline did not.

    `ours` is the later image's verdict, or None if the image is that older baseline over again.
    """
    own = gains(ours, "baseline") if ours else {}
    for name, gain in gains(theirs, "baseline").items():
        is_speed = gain.unit == "%"
        if is_speed and ours and ours.accepted:
            continue
        limit = check.speed.max_slowdown if is_speed else check.correctness.max_accuracy_loss
        kept = own[name].most if name in own else 0
        if gain.least - kept > limit:
            yield name


def paired_answers(ours: Verdict, theirs: Verdict) -> tuple[str, str] | None:
    """Each image's own GSM8K answers, if one model was asked the same questions in both checks."""
    mine, other = _quizzed(ours), _quizzed(theirs)
    if not (mine and other):
        return None
    settings = {
        (m.eval_fingerprint, m.conditions.model, m.conditions.revision) for m in (mine, other)
    }
    return (mine.answers, other.answers) if len(settings) == 1 else None


def is_more_accurate(ours: str, theirs: str) -> bool:
    """McNemar's test, on paired answers."""
    pairs = list(zip(ours, theirs, strict=False))
    gained, lost = pairs.count(("1", "0")), pairs.count(("0", "1"))
    return gained - lost > ACCURACY_Z * sqrt(gained + lost)


def _quizzed(verdict: Verdict) -> Measurement | None:
    """The candidate starts first, and answers every question then."""
    first = next(iter(verdict.measurements), None)
    return first if first and first.answers else None
