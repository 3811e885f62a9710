"""The targets, and how each figure follows from a part's measurements."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from bench.pipeline.pushes import (
    COLD,
    GREENFLAG,
    KERNEL,
    PLAIN,
    PYTHON,
    SMALL,
    TUNED,
    median_seconds,
)

RULES = {
    "at least": operator.ge,
    "at most": operator.le,
    "over": operator.gt,
    "under": operator.lt,
}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    rule: Literal["at least", "at most", "over", "under"] | None = None
    """None for a figure that is only reported."""
    target: float = 0
    unit: str = "x"

    @property
    def met(self) -> bool:
        return not self.rule or bool(RULES[self.rule](self.value, self.target))


def pipeline(pushes: list[dict[str, Any]]) -> Iterator[Figure]:
    overhead, held = (partial(median_seconds, pushes, field) for field in ("overhead", "gpu_held"))
    for change, target in ((PYTHON, 5), (KERNEL, 2), (COLD, 1)):
        ratio = overhead(TUNED, change) / overhead(GREENFLAG, change)
        yield Figure(f"Less overhead than a registry cache: {change}", ratio, "at least", target)
    ratio = held(TUNED, PYTHON, KERNEL) / held(GREENFLAG, PYTHON, KERNEL)
    yield Figure("Less GPU-held time outside checks, warm", ratio, "at least", 5)
    ratio = overhead(GREENFLAG, PYTHON) / overhead(GREENFLAG, PYTHON, size=SMALL)
    yield Figure("Warm overhead at 10x the image size", ratio, "at most", 1.2)
    for change in (PYTHON, KERNEL, COLD):
        ratio = overhead(PLAIN, COLD) / overhead(GREENFLAG, change)
        yield Figure(f"Less overhead than the plain pipeline: {change}", ratio)


def layers(seconds: dict[str, float]) -> Iterator[Figure]:
    for name, slower, faster in (
        ("Build and push: gzip, over zstd", "build and push, gzip", "build and push, zstd"),
        ("Pull: gzip, over zstd", "pull, gzip, ours", "pull, zstd, ours"),
        (
            "Pull: one layer at a time, over all at once",
            "pull, zstd, classic, one at a time",
            "pull, zstd, classic, all at once",
        ),
    ):
        yield Figure(name, seconds[slower] / seconds[faster])


def preview(measured: dict[str, dict[str, float]]) -> Iterator[Figure]:
    floor, grown = measured["against the floor"], measured["at ten times the size"]
    yield Figure("Preview with policies, over Pulumi's floor", floor["time"], "at most", 1.3)
    yield Figure("Preview: the largest process", floor["peak_mb"], "under", 400, " MB")
    for cost in ("time", "memory"):
        name = f"Preview at 10x: growth of {cost}, over that of resources"
        yield Figure(name, grown[cost], "at most", 1)


def start_up(ratios: dict[str, float]) -> Iterator[Figure]:
    steps = max(ratio for command, ratio in ratios.items() if command != "--help")
    yield Figure("`greenflag --help`, over a bare Python", ratios["--help"], "under", 3)
    yield Figure("The slowest step's start, over a bare Python", steps, "under", 3)


def verdicts(measured: dict[str, Any]) -> Iterator[Figure]:
    for history, figures in measured.items():
        for case, outcome, rule, target in (
            ("unchanged", "failed", "under", 1),
            ("unchanged", "passed", "over", 95),
            ("5% slower", "failed", "at least", 95),
            ("3 points less accurate", "failed", "at least", 90),
        ):
            share = 100 * figures["cases"][case][outcome]
            yield Figure(f"{history}: {case}, {outcome}", share, rule, target, "%")  # type: ignore[arg-type]
        ratio = figures["over a fixed-size test with our error rates"]
        yield Figure(f"{history}: GPU time, over a fixed-size test", ratio, "at most", 0.5)


def client(measured: dict[str, dict[str, float]]) -> Iterator[Figure]:
    *ratios, chunks = (each["ours"] / each["aiperf"] for each in measured.values())
    widest = max(100 * abs(ratio - 1) for ratio in ratios)
    yield Figure("The widest gap from aiperf's figures", widest, "at most", 3, "%")
    yield Figure("Chunks a CPU second, over aiperf's", chunks, "at least", 2)
