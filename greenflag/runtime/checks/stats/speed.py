"""Decides whether the candidate is slower than another image.

Each metric has a limit. It passes once its interval rules the limit out, and fails once no change
is ruled out and the estimate is over two thirds of the limit. All must pass, so more metrics cannot
let a slowdown through. Each adds a chance of a false alarm, so a failure takes more proof.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from greenflag.runtime.checks.measurement import Round
from greenflag.runtime.checks.stats.noise import (
    TRIM,
    Array,
    Estimate,
    between_starts,
    between_turns,
    trimmed,
)
from greenflag.runtime.checks.verdict import Change, Metric, Outcome, VariantRole

MISS = 0.02
"""The chance that the first look passes a slowdown at the limit."""
FALSE_ALARM = 0.0003
BAR = 2 / 3
CLIENT_BUSY = 0.75
REPLY_LENGTHS = 0.1


@dataclass(frozen=True)
class Gauge:
    field: str
    label: str
    unit: str
    slack: int
    """A multiple of the limit, for figures that are noisy by nature."""
    least: float
    """A change that is too small to matter whatever its percentage, in `unit`."""
    sign: int = 1
    """-1 where more is better."""


GAUGES = (
    Gauge("ttft", "TTFT", "ms", slack=2, least=5),
    Gauge("tpot", "TPOT", "ms", slack=1, least=0.02),
    Gauge("p99", "p99 latency", "ms", slack=4, least=10),
    Gauge("throughput", "Throughput", "tok/s", slack=1, least=0, sign=-1),
)


@dataclass(frozen=True)
class StartRounds:
    """The rounds of one server start."""

    rounds: tuple[Round, ...]

    @cached_property
    def costs(self) -> Array:
        """Logarithms, turned so that more is slower."""
        values = [[getattr(load, g.field) for load in row for g in GAUGES] for row in self.rounds]
        return np.log(values) * self.column("sign")

    @cached_property
    def estimate(self) -> Estimate:
        return trimmed(self.costs)

    def column(self, field: str) -> Array:
        return np.array([getattr(gauge, field) for gauge in GAUGES] * len(self.rounds[0]), float)


@dataclass(frozen=True)
class SpeedComparison:
    changes: list[Change]
    surprising: bool
    """Whether some metric seems to have moved, so that stored measurements will not settle it."""


def compare(
    ours: Sequence[StartRounds],
    theirs: Sequence[StartRounds],
    stored: Sequence[StartRounds],
    *,
    against: VariantRole,
    percent: float,
    paired: bool,
    may_fail: bool,
) -> SpeedComparison:
    """With `paired`, each side has one series, and the two took turns round by round."""
    signs, slack, least = (ours[0].column(field) for field in ("sign", "slack", "least"))
    other = _typical(theirs or stored)
    limit = np.log1p(np.maximum(slack * percent / 100, least / other))
    mine, live, earlier = ([s.estimate for s in group] for group in (ours, theirs, stored))

    # Each start, and a stored baseline, is one more chance to pass by luck, as are turns.
    miss = MISS / (4 if paired else len(ours) + max(len(theirs) - 1, 0) + bool(stored) / 2)

    def margin(estimate: Estimate, risk: float) -> Array:
        width: Array = np.sqrt(estimate.variance) * stdtrit(estimate.freedom, 1 - risk)
        return width

    def passes(estimate: Estimate) -> NDArray[np.bool_]:
        return (estimate.mean + margin(estimate, miss) < limit) & (estimate.mean <= BAR * limit)

    # Stored measurements can only help to pass. A failure rests on this job alone.
    passed = failed = np.zeros(len(limit), bool)
    if theirs:
        shown = (
            between_turns(ours[0].costs, theirs[0].costs) if paired else between_starts(mine, live)
        )
        passed = passes(shown)
        failed = (shown.mean > margin(shown, FALSE_ALARM)) & (shown.mean > BAR * limit) & may_fail
    if stored and not failed.any() and not (theirs and passed.all()):
        pooled = between_starts(mine, live, earlier)
        # A gain on stored figures may only mean that the machine was slow then, and hide a loss.
        # A gain on the reference, which is old, is no surprise.
        plausible = (pooled.mean > -BAR * limit) | (against == "reference")
        if not theirs or (passes(pooled) & plausible).all():
            shown, passed = pooled, passes(pooled) & plausible

    ends = shown.mean + np.outer([0, -1, 1], margin(shown, miss))
    percents = 100 * np.expm1(np.clip(ends * signs, -30, 30))
    changes = [
        Change(
            against=against,
            other=other[i],
            estimate=estimate,
            low=min(bounds),
            high=max(bounds),
            unit="%",
            outcome=_outcome(passed[i], failed[i]),
        )
        for i, (estimate, *bounds) in enumerate(percents.T.tolist())
    ]
    surprising = bool((np.abs(shown.mean) > BAR * limit).any())
    return SpeedComparison(changes, surprising)


def metrics(ours: Sequence[StartRounds], comparisons: Sequence[SpeedComparison]) -> list[Metric]:
    levels = [load.concurrency for load in ours[0].rounds[0]]
    headlines = {("tpot", levels[0]), ("throughput", levels[-1])}
    values = _typical(ours)
    return [
        Metric(
            name=f"{gauge.label} at concurrency {level}",
            value=values[i],
            unit=gauge.unit,
            headline=(gauge.field, level) in headlines,
            changes=tuple(comparison.changes[i] for comparison in comparisons),
        )
        for i, (level, gauge) in enumerate((n, gauge) for n in levels for gauge in GAUGES)
    ]


def client_bound(rounds: Sequence[Round], share: float = TRIM) -> bool:
    """Whether the client held up more than `share` of the rounds: by default, any that count."""
    held_up = sum(any(load.client_busy > CLIENT_BUSY for load in row) for row in rounds)
    return held_up > len(rounds) * share


def unequal_work(*variants: Sequence[StartRounds]) -> str | None:
    if not all(variants):
        return None
    ours, theirs = (
        np.median([load.reply_tokens for s in variant for row in s.rounds for load in row])
        for variant in variants
    )
    if abs(ours / theirs - 1) <= REPLY_LENGTHS:
        return None
    return (
        f"replies held {ours:.0f} tokens against {theirs:.0f}, so their times cannot be compared. "
        "Both servers must honour ignore_eos"
    )


def _outcome(passed: bool, failed: bool) -> Outcome:
    return "fail" if failed else "pass" if passed else "inconclusive"


def _typical(starts: Sequence[StartRounds]) -> Array:
    mean: Array = np.mean([start.estimate.mean for start in starts], axis=0)
    return np.exp(mean * starts[0].column("sign"))
