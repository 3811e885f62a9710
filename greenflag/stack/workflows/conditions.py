"""What a job asks about the jobs before it, as parts of expressions."""

from collections.abc import Sequence

from greenflag.contract.jobs import ATTEMPTS, check_job
from greenflag.stack.workflows.model import quote

Source = Sequence[str]
"""Jobs of which at most one succeeds, and names the image to check."""


def given(source: Source, output: str) -> str:
    """The output of the job that succeeded, or false."""
    each = (f"needs.{job}.result == 'success' && needs.{job}.outputs.{output}" for job in source)
    return f"({' || '.join(each)})"


def reused(source: Source, check: str) -> str:
    # A search of the JSON text: fromJSON would fail when there is none.
    name = quote(f'"{check}"')
    return f"contains({given(source, 'reused')}, {name})"


def passed(source: Source, check: str) -> str:
    """In this run, or for the same content before."""
    attempts = (_outcome(check_job(check, attempt), "pass") for attempt in ATTEMPTS)
    return f"({' || '.join([reused(source, check), *attempts])})"


def failed_by_runner(job: str) -> str:
    """For a job that did not pass. A pod that was preempted or killed leaves no outcome.

    On a rerun it leaves the outputs of the earlier attempt, so a failure says which it is from.
    """
    attempt = f"needs.{job}.outputs.attempt"
    stale = f"{attempt} && {attempt} != github.run_attempt && !({_outcome(job, 'pass')})"
    return f"({_outcome(job, '')} || {_outcome(job, 'runner-fault')} || {stale})"


def _outcome(job: str, outcome: str) -> str:
    return f"needs.{job}.outputs.outcome == {quote(outcome)}"
