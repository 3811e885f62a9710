"""Decides on GSM8K answers, paired question by question, and early where the evidence allows."""

from math import sqrt

from scipy.optimize import brentq

from greenflag.runtime.checks.verdict import Change, Outcome, VariantRole

# The z of a pass and of a failure. There are many early looks, so each must be stricter.
EARLY = (2.75, 3.6)
LAST = (1.645, 2.5)


def compare(ours: str, theirs: str, total: int, limit: float, against: VariantRole) -> Change:
    """The change in points, over the questions that both have answered."""
    pairs = list(zip(ours, theirs, strict=False))
    count, gained, lost = len(pairs), pairs.count(("1", "0")), pairs.count(("0", "1"))
    to_pass, to_fail = LAST if count >= total else EARLY
    estimate = (gained - lost) / count

    def bound(z: float, end: float) -> float:
        def gap(change: float) -> float:
            return _score(gained, lost, count, change) - z

        return float(brentq(gap, estimate, end)) if abs(estimate - end) > 1e-6 else estimate

    low, high = bound(to_pass, -1 + 1e-9), bound(-to_pass, 1 - 1e-9)
    outcome: Outcome = "pass" if 100 * low > -limit else "inconclusive"
    if _score(gained, lost, count, 0) < -to_fail and 100 * estimate < -limit / 2:
        outcome = "fail"
    return Change(
        against=against,
        other=100 * theirs[:count].count("1") / count,
        estimate=100 * estimate,
        low=100 * low,
        high=100 * high,
        unit="points",
        outcome=outcome,
    )


def against_floor(answers: str, total: int, floor: float) -> Outcome:
    """A score just under the floor is inconclusive: it may be noise, but it is no pass."""
    count = len(answers)
    to_pass, to_fail = (0, LAST[1]) if count >= total else EARLY
    surplus = answers.count("1") - floor * count
    spread = sqrt(count * floor * (1 - floor))
    if surplus < -to_fail * spread:
        return "fail"
    return "pass" if surplus >= to_pass * spread and (spread or count >= total) else "inconclusive"


def _score(gained: int, lost: int, count: int, change: float) -> float:
    """Tango's (1998) z for a true `change` between paired proportions. At 0 it is McNemar's."""
    b = (2 * count - gained + lost) * change - gained - lost
    root = sqrt(max(0, b * b + 8 * count * lost * change * (1 - change)))
    variance = count * ((root - b) / (2 * count) + change * (1 - change))
    return (gained - lost - count * change) / sqrt(max(variance, 1e-18))
