"""Tells people: in the job's summary, on commits, and in chat."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from greenflag.clients import chat
from greenflag.clients.registry import Image
from greenflag.contract.plan import WEBHOOK_URL
from greenflag.errors import RunnerFault
from greenflag.runtime.releases.index import ReleaseEntry
from greenflag.runtime.releases.ledger import Ledger
from greenflag.runtime.releases.messages import Announcement, code
from greenflag.runtime.steps.context import JobContext

MAX_DESCRIPTION = 140
MAX_COMMITS = 50
"""Statuses for one announcement. GitHub allows 80 such writes a minute."""

State = Literal["success", "failure"]
Statuses = Mapping[tuple[str, str], State]
"""By commit and topic, which is `release` or `nightly`."""


def announce(job: JobContext, message: Announcement, statuses: Statuses) -> None:
    """Tries every channel, then raises RunnerFault if one failed. What was recorded stands."""
    job.summarize("\n\n".join([f"## {message.headline}", *message.lines]))

    def post_statuses() -> None:
        for (commit, topic), state in statuses.items():
            context = f"greenflag/{job.plan.stack}/{job.plan.engine}/{topic}"
            post_status(job, commit, context, state, message.headline)

    sends: dict[str, Callable[[], object]] = {}
    if job.env.get("GITHUB_TOKEN"):
        sends["commit status"] = post_statuses
    if url := job.env.get(WEBHOOK_URL):
        text = "\n".join([f"*{message.headline}*", *message.lines])
        sends["chat message"] = lambda: chat.send(url, text)

    failures = []
    for channel, send in sends.items():
        try:
            send()
        except RunnerFault as error:
            job.summarize(f"\n> [!WARNING]\n> The {channel} was not sent: {code(str(error))}\n")
            failures.append(f"The {channel} was not sent. {error}")
    if failures:
        raise RunnerFault(f"{' '.join(failures)} The record stands. Rerun this job to send again.")


def post_status(job: JobContext, commit: str, context: str, state: State, description: str) -> None:
    status = {
        "state": state,
        "context": context,
        "description": description[:MAX_DESCRIPTION],
        "target_url": job.run_url,
    }
    job.github().request("POST", f"/repos/{job.plan.repository}/statuses/{commit}", json=status)


def release_statuses(
    ledger: Ledger, entries: Iterable[ReleaseEntry], state: State
) -> dict[tuple[str, str], State]:
    """For the first of `entries`. GitHub may have deleted a dropped commit, so it gets none."""
    on_branch = (entry for entry in entries if entry.commit not in ledger.dropped)
    return {(each.commit, "release"): state for each in ledger.read(on_branch, MAX_COMMITS)}


def latest_image(ledger: Ledger) -> Image | None:
    latest = ledger.latest
    return ledger.images.at(ledger.release(latest).tag) if latest else None
