"""The stored formats. Every later version of greenflag must open them."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from greenflag.checks.measurement import Record
from greenflag.checks.verdict import Verdict

MEDIA_TYPE = "application/vnd.greenflag.record.v1+json"


class Stored(Record):
    version: Literal[1] = 1
    written: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class Decision(Record):
    reason: str
    by: str


class Checked(Stored):
    """What one check job found."""

    definition: str
    """A hash of the check's settings."""
    verdict: Verdict
    run_command: str
    """Starts the image as it was checked. `{image}` stands for its address."""
    on_release_branch: bool
    without_baseline: Decision | None = None
    """Why the image was compared with nothing, although there were earlier releases."""
    reused_from: str | None = None
    """The release, with the same content, that the verdict was taken from."""


class Release(Stored):
    tag: str
    digest: str
    content: str
    """A hash of what the image does. Commits that change nothing in it share one."""
    commit: str
    subject: str
    order: tuple[int, int]
    """The workflow run's id, then the commit's time. The highest is the latest."""
    run_url: str | None
    checks: dict[str, Checked]


class Nightly(Stored):
    """The nightly checks of one release."""

    tag: str
    content: str
    checks: dict[str, Checked]

    @property
    def passed(self) -> bool:
        return all(checked.verdict.outcome == "pass" for checked in self.checks.values())


class Withdrawal(Stored):
    """Covers every release with this content."""

    tag: str
    content: str
    decision: Decision
