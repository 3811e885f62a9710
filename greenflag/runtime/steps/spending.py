"""Where a run's time went, and what its GPU time cost, from the outputs of its jobs."""

import json
from collections import defaultdict
from collections.abc import Iterable

from greenflag.contract.plan import BUILD_JOB, CheckPlan
from greenflag.runtime.steps.context import JobContext, NeededJob
from greenflag.runtime.steps.timings import Timings
from greenflag.runtime.steps.verdicts import attempts

COLUMNS = ("queue", "build", "smoke", "pull", "start", "checks", "release", "other")


def gpu_time(held: Iterable[tuple[CheckPlan, float]]) -> str:
    """From the seconds for which each check held its GPUs."""
    minutes = [(check, check.gpus * seconds / 60) for check, seconds in held]
    usd = sum(check.usd_per_gpu_hour * each / 60 for check, each in minutes)
    return f"{sum(each for _, each in minutes):,.1f} GPU-minutes, about ${usd:,.2f}"


def time_table(job: JobContext) -> str:
    rows: dict[str, dict[str, float]] = {}

    def add(name: str, need: NeededJob | None, ready: float | None) -> float | None:
        """A job queues from when the one before it ended. Gives the time at which it ended."""
        steps = _timings(need)
        if not steps:
            return None
        started, ended = min(s.started for s in steps), max(s.ended for s in steps)
        row = rows[name] = defaultdict(float)
        for step in steps:
            for phase, seconds in step.phases.items():
                row[phase] += seconds
        row["other"] = ended - started - sum(row.values())
        if ready and job.attempt == 1:  # A rerun's wait was for a person.
            row["queue"] = started - ready
        return ended

    pushed = job.payload.get("repository", {}).get("pushed_at") if job.event == "push" else None
    built = add(BUILD_JOB, job.needs.get(BUILD_JOB), pushed)
    held, ends = [], [built]
    for name, check in job.plan.checks.items():
        ready = built
        for number, need in enumerate(attempts(job, name), 1):
            ready = add(name if number == 1 else f"{name}, attempt {number}", need, ready)
            ends.append(ready)
            held += [(check, step.ended - step.started) for step in _timings(need)]
    add("release", job.needs.get("release"), max(filter(None, ends), default=None))

    columns = [column for column in COLUMNS if any(column in row for row in rows.values())]
    lines = [["Job", *map(str.title, columns)], ["---", *("---:" for _ in columns)]]
    for name, row in rows.items():
        lines.append([name, *(_clock(row[column]) if column in row else "" for column in columns)])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""
    return f"\n### Where the time went\n\n{table}\n\nThe checks used {gpu_time(held)}.\n"


def _timings(need: NeededJob | None) -> list[Timings]:
    outputs = {name: text for name, text in need.outputs.items() if text} if need else {}
    found = [json.loads(text) for name, text in outputs.items() if name.startswith("timings")]
    found += [json.loads(outputs["result"])["timings"]] if "result" in outputs else []
    return [Timings(**each) for each in found]


def _clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)  # Two nodes' clocks may differ a little.
    return f"{minutes}:{rest:02}"
