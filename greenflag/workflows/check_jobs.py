"""The jobs that hold GPUs."""

from collections.abc import Iterable

from greenflag.settings.stack import Settings
from greenflag.steps.plan import ATTEMPTS, HUB_TOKEN, Plan, check_job
from greenflag.workflows.commands import (
    GITHUB_TOKEN,
    command,
    login,
    login_rights,
    outputs,
    secret,
)
from greenflag.workflows.model import Job, quote


def check_jobs(
    settings: Settings, plan: Plan, checks: Iterable[str], source: str
) -> dict[str, Job]:
    """Every attempt at each check, of the image that the job `source` names.

    GitHub cannot rerun a job while its run goes on, so each rerun is a job of its own.
    """
    jobs = {}
    for name in checks:
        check = plan.checks[name].settings
        env = login(plan) | secret(plan, HUB_TOKEN)
        for attempt in ATTEMPTS:
            if attempt == 1:
                needs, title = [source], f"check {name}"
                condition = f"needs.{source}.outputs.digest != '' && !{_reused(source, name)}"
            else:
                last = check_job(name, attempt - 1)
                needs, title = [source, last], f"check {name} (attempt {attempt})"
                # A pod that was preempted or killed leaves no outcome.
                condition = (
                    f"!cancelled() && needs.{last}.result != 'skipped' && "
                    f"({_outcome(last, '')} || {_outcome(last, 'runner-fault')})"
                )
            jobs[check_job(name, attempt)] = Job(
                name=title,
                needs=needs,
                if_=condition,
                runs_on=settings.label(check.runner),
                timeout_minutes=check.timeout_minutes,
                # The gate judges the attempts together.
                continue_on_error=True,
                permissions=login_rights(plan),
                outputs=outputs("check", "outcome", "result"),
                steps=[command("Check", f"check {name}", env, f"needs.{source}.outputs.digest")],
            )
    return jobs


def passed(source: str, name: str) -> str:
    """The condition that a check has passed, in this run or for the same content before."""
    attempts = (_outcome(check_job(name, attempt), "pass") for attempt in ATTEMPTS)
    return f"({' || '.join([_reused(source, name), *attempts])})"


def wake_job(settings: Settings, plan: Plan, condition: str, minutes: int) -> Job:
    name, check = next(iter(plan.push_checks.items()))
    env = login(plan) | secret(plan, HUB_TOKEN) | GITHUB_TOKEN
    return Job(
        name="wake a GPU node",
        if_=condition,
        runs_on=settings.label(check.settings.runner),
        timeout_minutes=minutes,
        continue_on_error=True,
        permissions={"actions": "read", **login_rights(plan)},
        steps=[command("Fetch weights and wait for the build", f"wake {name}", env)],
    )


def _reused(source: str, name: str) -> str:
    # A search of the JSON text: fromJSON would fail on the empty output of a skipped step.
    quoted = quote(f'"{name}"')
    return f"contains(needs.{source}.outputs.reused, {quoted})"


def _outcome(job: str, outcome: str) -> str:
    return f"needs.{job}.outputs.outcome == {quote(outcome)}"
