"""What a person decided when starting a run: the workflow's dispatch inputs."""

import re

from greenflag.contract.plan import ACCEPTANCES, NIGHTLY, Plan
from greenflag.errors import UserError
from greenflag.runtime.releases.records import Decision
from greenflag.runtime.steps.context import JobContext
from greenflag.settings.base import suggest

MAX_REASON = 1000
COMMIT = re.compile(r"[0-9a-f]{7,40}")


def given(job: JobContext, name: str) -> str:
    return str((job.payload.get("inputs") or {}).get(name) or "").strip()


def decision(job: JobContext, reason: str) -> Decision:
    if not 0 < len(reason) <= MAX_REASON:
        raise UserError(f"This needs a `reason` for the record, of up to {MAX_REASON} characters.")
    return Decision(reason=reason, by=job.actor)


def chosen(job: JobContext, action: str, check: str) -> Decision | None:
    """The decision, if this run was started to take `action` for `check`."""
    if given(job, "action").removesuffix(NIGHTLY) == action and check in _named_checks(job):
        return decision(job, given(job, "reason"))
    return None


def accepted_checks(job: JobContext, commit: str) -> list[str]:
    """The checks that this run accepts something for, in the image of `commit`.

    Refuses an acceptance that is incomplete, or that was meant for another commit: a run gets
    whatever the branch holds when it starts. The first job of a run calls this.
    """
    if given(job, "action").removesuffix(NIGHTLY) not in ACCEPTANCES:
        return []
    decision(job, given(job, "reason"))
    if job.workflow_version >= 2:
        named = given(job, "commit").lower()
        if not COMMIT.fullmatch(named):
            raise UserError("This needs the `commit` that it is for, as 7 to 40 hex digits.")
        if not commit.startswith(named):
            raise UserError(
                f"This acceptance is for commit {named}, but the run would check {commit[:12]}. "
                "Nothing was accepted. Look at that commit's result, and accept it by name."
            )
    return _named_checks(job)


def resolve_checks(plan: Plan, names: list[str]) -> list[str]:
    """The checks that an acceptance is for. It need not name an engine's only one."""
    known = [name for name, check in plan.checks.items() if not check.settings.command]
    if not names and len(known) == 1:
        return known
    if not names:
        raise UserError(
            f"Name the `check` that this is for: {', '.join(known) or 'there is none'}."
        )
    for name in names:
        if name not in known:
            raise UserError(
                f"{plan.engine} has no check {name!r} that uses a baseline. {suggest(name, known)}"
            )
    return names


def _named_checks(job: JobContext) -> list[str]:
    if job.workflow_version < 2:  # It has no input for them.
        return list(job.plan.push_checks)
    names = resolve_checks(job.plan, given(job, "check").replace(",", " ").split())
    action = given(job, "action")
    for name in names:
        if job.plan.checks[name].settings.nightly != action.endswith(NIGHTLY):
            other = action.removesuffix(NIGHTLY) if action.endswith(NIGHTLY) else action + NIGHTLY
            raise UserError(f"For check {name}, the `action` must be {other}.")
    return names
