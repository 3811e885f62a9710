"""Tells people: in the job's summary, on the commit, and in chat."""

from collections.abc import Callable
from typing import Literal

from greenflag.errors import RunnerFault
from greenflag.releases.messages import Message, code
from greenflag.services import chat
from greenflag.steps.context import Job
from greenflag.steps.plan import WEBHOOK_URL

MAX_STATUS = 140


def announce(
    job: Job,
    message: Message,
    commit: str,
    state: Literal["success", "failure"],
    topic: str = "release",
) -> None:
    """Tries every channel, then raises RunnerFault if one failed. What was recorded stands."""
    job.summarize("\n\n".join([f"## {message.headline}", *message.lines]))
    sends: dict[str, Callable[[], object]] = {}
    if job.env.get("GITHUB_TOKEN"):
        status = {
            "state": state,
            "context": f"greenflag/{job.plan.stack}/{job.plan.engine}/{topic}",
            "description": message.headline[:MAX_STATUS],
            "target_url": job.run_url,
        }
        path = f"/repos/{job.plan.repository}/statuses/{commit}"
        sends["commit status"] = lambda: job.github().request("POST", path, json=status)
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
