"""The gate step: one result for the whole run, for branch protection to require."""

import json

from greenflag.errors import GreenflagError, Inconclusive, Refused, RunnerFault
from greenflag.steps.context import Job, Need
from greenflag.steps.plan import BUILD_JOB
from greenflag.steps.spending import time_table
from greenflag.steps.verdicts import attempts

FAULTS: dict[str, tuple[type[GreenflagError], str]] = {
    "fail": (Refused, "failed: the commit's fault"),
    "inconclusive": (Inconclusive, "inconclusive"),
    "runner-fault": (RunnerFault, "failed: the runner's fault"),
    "": (RunnerFault, "ended with no result: its runner was lost, or it was cancelled"),
}
"""By the output `outcome`, the gravest first."""


def gate(job: Job) -> None:
    if BUILD_JOB not in job.needs:
        raise Refused("The gate sums up a workflow run, and has nothing to do by hand.")
    good: dict[str, str] = {}
    bad: dict[str, str] = {}

    build = job.needs[BUILD_JOB]
    if build.result == "success":
        good[BUILD_JOB] = "passed"
        reused = json.loads(build.outputs.get("reused") or "[]")
        for name in job.plan.push_checks:
            tried = attempts(job, name)
            if tried and _outcome(tried[-1]) == "pass":
                faults = f", at attempt {len(tried)}" if len(tried) > 1 else ""
                good[f"check {name}"] = f"passed{faults}"
            elif name in reused and not tried:
                good[f"check {name}"] = "passed before with the same content, so used no GPU"
            else:
                bad[f"check {name}"] = _outcome(tried[-1] if tried else None)
    else:
        bad[BUILD_JOB] = _outcome(build)

    release = job.needs.get("release")
    if release and (tag := release.outputs.get("tag")):
        unsent = "" if release.result == "success" else ", but **its announcement was not sent**"
        good["release"] = f"`{tag}`{unsent}"
    elif job.on_release_branch and not bad:
        bad["release"] = _outcome(release)

    said = good | {name: FAULTS[outcome][1] for name, outcome in bad.items()}
    lines = [f"- {name}: {text}" for name, text in said.items()]
    job.summarize("\n".join([f"## {'Not passed' if bad else 'Passed'}\n", *lines, time_table(job)]))
    for outcome, (error, _) in FAULTS.items():
        if outcome in bad.values():
            raise error("; ".join(f"{name} {said[name]}" for name in bad))


def _outcome(need: Need | None) -> str:
    return need.outputs.get("outcome", "") if need else ""
