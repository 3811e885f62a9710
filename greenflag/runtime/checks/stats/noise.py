"""Estimates a difference in speed, and its error, from noisy rounds.

Every array has one column a metric and holds logarithms, so a difference is a ratio.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

TRIM = 0.2
START_NOISE = 0.01
"""One start of each image cannot show the noise between starts, so at least this is assumed."""
START_NOISE_WEIGHT = 2
"""How many observed starts that assumption counts for, once they show more."""
JOB_NOISE = 0.01
"""How much the same GPU may differ between an earlier job and this one."""


@dataclass(frozen=True)
class Estimate:
    mean: Array
    variance: Array
    """Of the mean."""
    freedom: Array | int


def trimmed(rounds: Array) -> Estimate:
    """Yuen's trimmed mean, which a few disturbed rounds neither move nor blur."""
    ordered = np.sort(rounds, axis=0)
    cut = int(TRIM * len(rounds))
    kept = ordered[cut : len(rounds) - cut]
    squares = ordered.clip(kept[0], kept[-1]).var(axis=0) * len(rounds)
    return Estimate(kept.mean(axis=0), squares / (len(kept) * (len(kept) - 1)), len(kept) - 1)


def between_turns(ours: Array, theirs: Array) -> Estimate:
    """Our mean less theirs, where the two took turns. Pairing the rounds cancels drift."""
    pairs = min(len(ours), len(theirs))
    return trimmed(ours[:pairs] - theirs[:pairs])


def between_starts(
    ours: Sequence[Estimate], theirs: Sequence[Estimate], stored: Sequence[Estimate] = ()
) -> Estimate:
    """Our mean less theirs, where each estimate is one server start."""
    starts = [*ours, *theirs, *stored]
    freedom = sum(start.freedom for start in starts)
    # Pooled, so that a start is not trusted more because its few rounds happened to agree.
    per_round = sum(s.variance * (s.freedom + 1) * s.freedom for s in starts) / freedom

    def assumed(group: Sequence[Estimate]) -> Array:
        return np.array([START_NOISE**2 + per_round / (s.freedom + 1) for s in group])

    def pool(group: Sequence[Estimate]) -> tuple[Array, Array, Array]:
        """The weighted mean, its weight, and the scatter around it in units of the assumed."""
        means, weights = np.array([s.mean for s in group]), 1 / assumed(group)
        weight = weights.sum(axis=0)
        mean = (means * weights).sum(axis=0) / weight
        return mean, weight, ((means - mean) ** 2 * weights).sum(axis=0)

    our_mean, our_weight, scatter = pool(ours)
    scatter = scatter + pool([*theirs, *stored])[2]
    excess = (START_NOISE_WEIGHT + scatter) / (START_NOISE_WEIGHT + len(starts) - 2)
    # A machine that is restless in most metrics is not calm in the one that happens to look so.
    excess = np.maximum(excess, max(1, excess.mean()))

    total, weight = np.zeros_like(our_mean), np.zeros_like(our_mean)
    for group, job_noise in ((theirs, 0), (stored, JOB_NOISE)):
        if group:
            mean, own_weight, _ = pool(group)
            trust = 1 / (excess / own_weight + job_noise**2)
            total, weight = total + trust * mean, weight + trust
    # Satterthwaite: only the part of the variance that comes from the rounds was estimated.
    estimated = 1 - START_NOISE**2 / assumed(starts).mean(axis=0)
    freedom = freedom / np.maximum(estimated, 0.1) ** 2
    return Estimate(our_mean - total / weight, excess / our_weight + 1 / weight, freedom)
