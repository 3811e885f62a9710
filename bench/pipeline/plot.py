"""Plots each pipeline's overhead, job by job."""

from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.pipeline.pushes import (
    COLD,
    GREENFLAG,
    KERNEL,
    LARGE,
    PLAIN,
    PYTHON,
    TUNED,
    median_seconds,
)

BARS = [(change, pipeline) for change in (PYTHON, KERNEL, COLD) for pipeline in (GREENFLAG, TUNED)]
JOBS = {"build_job": "Build job", "gpu_held": "GPU job", "release_job": "Release job"}


def plot(pushes: list[dict[str, Any]], path: Path) -> None:
    bars = [*BARS, (COLD, PLAIN)]
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes, ends = figure.subplots(), [0.0] * len(bars)
    names = [f"{change}: {pipeline}" for change, pipeline in bars]
    for field, job in JOBS.items():
        seconds = [median_seconds(pushes, field, pipeline, change) for change, pipeline in bars]
        drawn = axes.barh(names, seconds, left=ends, label=job)
        ends = [end + more for end, more in zip(ends, seconds, strict=True)]
    axes.bar_label(drawn, [f" {end:.0f} s" for end in ends])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Seconds from push to tag, less the checks")
    axes.set_title(f"A {LARGE / 1e9:g} GB image, with simulated GPUs and a local registry")
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
