"""An engine's workflow: what starts it, and which jobs each kind of run has.

push, or `run` and `accept-*` on demand:  build -> checks -> release -> gate, beside branch
schedule, or `*nightly` on demand:        latest -> checks -> nightly
`withdraw` or `clear` on demand:          the job of that name
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from greenflag.contract.jobs import ACCEPTANCES, NIGHTLY
from greenflag.contract.plan import Plan
from greenflag.contract.registry import ArtifactRegistry
from greenflag.contract.variables import HUB_TOKEN, PLAN, WEBHOOK_URL, WORKFLOW_VERSION
from greenflag.settings import presets
from greenflag.settings.stack import Settings
from greenflag.stack.workflows.build_job import build_jobs
from greenflag.stack.workflows.check_jobs import check_jobs, prewarm_job
from greenflag.stack.workflows.commands import (
    ALL_NEEDS,
    GITHUB_TOKEN,
    command,
    login,
    login_permissions,
    outputs,
    secret,
    stored_name,
)
from greenflag.stack.workflows.conditions import Source, passed, source_output
from greenflag.stack.workflows.model import Concurrency, Job, Workflow, expression, quote
from greenflag.stack.workflows.planning import plan_of

DEPLOYED = "GREENFLAG_DEPLOYED"
"""An Actions variable that exists until the stack is destroyed."""

VERSION = 2
"""Raise it when a step comes to need a permission or an input that older files lack."""

BUILD_ACTIONS = ("run", *ACCEPTANCES)
NIGHTLY_ACTIONS = ("nightly", *(action + NIGHTLY for action in ACCEPTANCES))
LEDGER_ACTIONS = ("withdraw", "clear")
SHORT_JOB_MINUTES = 15
# A registry that cannot mount blobs across repositories has the whole image sent through the job.
RELEASE_MINUTES = 60


def _started_by(event: str, actions: Sequence[str]) -> str:
    chosen = f"contains(fromJSON({quote(json.dumps(actions))}), inputs.action)"
    return f"(github.event_name == {quote(event)} || {chosen})"


IS_BUILD = _started_by("push", BUILD_ACTIONS)
IS_NIGHTLY = _started_by("schedule", NIGHTLY_ACTIONS)


def engine_workflow(settings: Settings, name: str) -> Workflow:
    """Returns the workflow of the engine called `name`."""
    engine, plan = presets.resolve(settings.engines[name]), plan_of(settings, name)
    release_ref = quote(f"refs/heads/{plan.release_branch}")
    nightly = _nightly_jobs(settings, plan)

    jobs = build_jobs(plan, engine, IS_BUILD)
    built = list(jobs)
    jobs |= check_jobs(settings, plan, plan.push_checks, built)
    verified = [f"github.ref == {release_ref}", *(passed(built, each) for each in plan.push_checks)]
    jobs["release"] = _after_checks(plan, "release", built, list(jobs), *verified)
    jobs["gate"] = _gate(plan, list(jobs))
    # It waits for nothing, so a dropped commit stops being the latest whatever the build does.
    jobs["branch"] = _ledger_job(plan, "branch", f"{IS_BUILD} && github.ref == {release_ref}")
    if engine.prewarm:
        jobs["wake"] = prewarm_job(settings, plan, IS_BUILD, engine.build_minutes)
    jobs |= nightly
    for action in LEDGER_ACTIONS:
        jobs[action] = _ledger_job(plan, action, f"inputs.action == {quote(action)}")
    if engine.delivery == "pull-request":
        # `pulumi destroy` cannot take the file off a protected branch, so it switches it off.
        deployed = f"vars.{stored_name(plan.names, name, DEPLOYED)} == 'true'"
        jobs = {key: replace(job, if_=f"{deployed} && ({job.if_})") for key, job in jobs.items()}

    # GitHub keeps one waiting run of a concurrency group and drops the others, so every run that
    # must not be lost gets its own group. So does a rerun, which could cancel a newer push.
    replaceable = (
        f"github.event_name == 'push' && github.ref != {release_ref} && github.run_attempt == '1'"
    )
    group = f"{plan.workflow_path}-{expression(f'{replaceable} && github.ref || github.run_id')}"
    return Workflow(
        name=f"greenflag {plan.stack} {plan.engine}",
        on=_triggers(plan, bool(nightly)),
        concurrency=Concurrency(group=group, cancel_in_progress=True),
        jobs=jobs,
        env={WORKFLOW_VERSION: str(VERSION), PLAN: plan.to_text()},
    )


def _triggers(plan: Plan, nightly: bool) -> dict[str, Any]:
    inputs = {
        "action": {
            "description": "What to do",
            "type": "choice",
            "options": [*BUILD_ACTIONS, *(NIGHTLY_ACTIONS if nightly else ()), *LEDGER_ACTIONS],
            "default": BUILD_ACTIONS[0],
        },
        "reason": {"description": "To accept, withdraw or clear: why", "type": "string"},
        "commit": {"description": "To accept: the commit that it is for", "type": "string"},
        "check": {"description": "To accept: the checks, with commas between", "type": "string"},
        "tag": {"description": "To withdraw or clear: the release's tag", "type": "string"},
    }
    # GitHub delays or drops the runs that crowd the start of an hour.
    minute = 5 + zlib.crc32(plan.workflow_path.encode()) % 50
    schedule = {"schedule": [{"cron": f"{minute} 8 * * *"}]} if nightly else {}
    return {"push": {"branches": ["**"]}, **schedule, "workflow_dispatch": {"inputs": inputs}}


def _nightly_jobs(settings: Settings, plan: Plan) -> dict[str, Job]:
    checks = [name for name in plan.checks if name not in plan.push_checks]
    if not checks:
        return {}
    latest = Job(
        name="find the latest release",
        if_=IS_NIGHTLY,
        runs_on=plan.names.release_label,
        timeout_minutes=SHORT_JOB_MINUTES,
        permissions=login_permissions(plan),
        outputs=outputs("reuse", "digest", "reused"),
        steps=[command("Look it up", "reuse", login(plan) | secret(plan, HUB_TOKEN))],
    )
    jobs = {"latest": latest} | check_jobs(settings, plan, checks, ["latest"])
    return jobs | {"nightly": _after_checks(plan, "nightly", ["latest"], list(jobs))}


def _after_checks(plan: Plan, step: str, source: Source, needs: list[str], *conditions: str) -> Job:
    digest = source_output(source, "digest")
    condition = " && ".join(["!cancelled()", digest, *conditions])
    return replace(_ledger_job(plan, step, condition, digest), needs=needs)


def _ledger_job(plan: Plan, step: str, condition: str, digest: str | None = None) -> Job:
    """Returns a job that writes to the releases repository, and announces what it wrote."""
    env = login(plan) | secret(plan, WEBHOOK_URL) | GITHUB_TOKEN | ALL_NEEDS
    uses_federation = isinstance(plan.registry, ArtifactRegistry)
    return Job(
        name=step,
        if_=condition,
        runs_on=plan.names.release_label,
        # Workload identity federation grants the release account by this environment's name.
        environment=plan.names.release_environment if uses_federation else None,
        timeout_minutes=RELEASE_MINUTES,
        # It reads no file. GitHub asks for `contents` to say which commits the branch holds.
        permissions={"contents": "read", "statuses": "write", **login_permissions(plan)},
        outputs=outputs(step, "outcome", "tag", "timings-release") if step == "release" else None,
        steps=[command(step.title(), step, env, digest)],
    )


def _gate(plan: Plan, needs: Sequence[str]) -> Job:
    """Returns the job that posts the required commit status.

    The job must not have the status's name, or a branch rule would require both to pass.
    """
    return Job(
        name="gate",
        needs=needs,
        # With always(), a cancelled run would wait for a runner, and the next push behind it.
        # A status that is never posted blocks a merge, as a failure does.
        if_=f"!cancelled() && {IS_BUILD}",
        runs_on=plan.names.release_label,
        timeout_minutes=SHORT_JOB_MINUTES,
        permissions={"statuses": "write"},
        steps=[command("Sum up", "gate", GITHUB_TOKEN | ALL_NEEDS)],
    )
