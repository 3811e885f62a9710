"""What a person decided when starting a run: the workflow's dispatch inputs."""

from greenflag.errors import Refused
from greenflag.releases.records import Decision
from greenflag.steps.context import Job

MAX_REASON = 1000


def given(job: Job, name: str) -> str:
    return str((job.payload.get("inputs") or {}).get(name) or "").strip()


def decision(job: Job, reason: str) -> Decision:
    if not 0 < len(reason) <= MAX_REASON:
        raise Refused(f"This needs a `reason` for the record, of up to {MAX_REASON} characters.")
    return Decision(reason=reason, by=job.actor)


def chosen(job: Job, action: str) -> Decision | None:
    return decision(job, given(job, "reason")) if given(job, "action") == action else None
