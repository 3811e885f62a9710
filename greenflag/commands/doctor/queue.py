"""Lists the jobs that are waiting for a runner, and says why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from greenflag.clients.github import GitHub, GitHubError
from greenflag.commands.doctor.diagnosis import Diagnosis, ok, problem, warning
from greenflag.commands.doctor.repositories import path_of
from greenflag.settings.stack import Settings

MAX_RUNS = 150
"""The limit on runs to read for each status and engine, since each costs a request."""


def check_queue(
    settings: Settings, github: GitHub, reasons: Mapping[str, str]
) -> Iterator[Diagnosis]:
    """Reports queued jobs by label. `reasons` has the cause of a wait, by runner label."""
    waiting: dict[str, list[Any]] = defaultdict(list)
    complete = True
    for engine in sorted(settings.engines):
        try:
            for job in _queued(settings, engine, github):
                waiting[",".join(job["labels"])].append(job)
        except GitHubError as error:
            complete = False
            yield warning(engine, f"its runs cannot be read: {error} Give read access to Actions.")

    hosted = {engine.build_on for engine in settings.engines.values()}
    for label, jobs in sorted(waiting.items()):
        oldest = min(jobs, key=lambda job: job["created_at"])
        state = (
            f"{len(jobs)} queued, the oldest since {oldest['created_at']} ({oldest['html_url']})"
        )
        if label in reasons:
            yield warning(label, f"{state}: {reasons[label]}")
        elif label in hosted:
            yield warning(label, f"{state}: see that the organisation has this hosted runner.")
        else:
            remedy = "The branch has an older workflow: merge the release branch into it."
            yield problem(label, f"{state}: the stack serves no such label. {remedy}")
    if complete and not waiting:
        yield ok("queue", "no job is waiting for a runner")


def _queued(settings: Settings, engine: str, github: GitHub) -> Iterator[Any]:
    actions = f"/{path_of(settings, engine)}/actions"
    runs = f"{actions}/workflows/{PurePosixPath(settings.names.workflow_path(engine)).name}/runs"
    # A run is in progress once its build has started, though its GPU job may still wait.
    ids = {
        run["id"]
        for status in ("queued", "in_progress")
        for run in islice(github.pages(runs, "workflow_runs", status=status), MAX_RUNS)
    }
    for run_id in sorted(ids):
        jobs = github.pages(f"{actions}/runs/{run_id}/jobs", "jobs")
        yield from (job for job in jobs if job["status"] == "queued")
