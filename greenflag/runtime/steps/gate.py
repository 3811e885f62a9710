"""The gate step: one result for the whole run, as the commit status that branch rules require.

A job's own check would not do, since GitHub ignores those of a run that was started by hand.
"""

import json

from greenflag.contract.plan import BUILD_JOB
from greenflag.errors import GreenflagError, Inconclusive, RunnerFault, UserError
from greenflag.runtime.steps.announce import State, post_status
from greenflag.runtime.steps.context import JobContext, NeededJob
from greenflag.runtime.steps.decisions import accepted_checks
from greenflag.runtime.steps.spending import time_table
from greenflag.runtime.steps.verdicts import attempts

FAULTS: dict[str, tuple[type[GreenflagError], str]] = {
    "fail": (UserError, "failed: the commit's fault"),
    "inconclusive": (Inconclusive, "inconclusive"),
    "runner-fault": (RunnerFault, "failed: the runner's fault"),
    "": (RunnerFault, "ended with no result: its runner was lost, or it was cancelled"),
}
"""By the output `outcome`, the gravest first."""


def gate(job: JobContext) -> None:
    if BUILD_JOB not in job.needs:
        raise UserError("The gate sums up a workflow run, and has nothing to do by hand.")
    # An acceptance that was refused says nothing about this commit, so it posts no status.
    accepted_checks(job, job.commit)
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
    problems = "; ".join(f"{name} {said[name]}" for name in bad)
    if job.workflow_version >= 2:  # Before that, this job's own check had the required name.
        state: State = "failure" if bad else "success"
        post_status(job, job.commit, job.plan.gate_name, state, problems or "Passed")
    for outcome, (error, _) in FAULTS.items():
        if outcome in bad.values():
            raise error(problems)


def _outcome(need: NeededJob | None) -> str:
    return need.outputs.get("outcome", "") if need else ""
