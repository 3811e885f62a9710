"""The stored formats. Every later version of greenflag must open them."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, Field

from greenflag.runtime.checks.measurement import StoredModel
from greenflag.runtime.checks.verdict import Verdict
from greenflag.runtime.releases.redaction import without_secrets, without_usage_reports

MEDIA_TYPE = "application/vnd.greenflag.record.v1+json"

Order = tuple[int, int]
"""A release's place, the highest being the latest. Usually its run's id and its commit's time."""


class VersionedRecord(StoredModel):
    version: Literal[1] = 1
    written: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class Decision(StoredModel):
    reason: str
    by: str


class CheckRecord(VersionedRecord):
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
    accuracy_reference: str | None = None
    """The digest of the release that `maxAccuracyDrift` was counted from."""
    released_since: tuple[str, ...] = ()
    """The tags of earlier pushes that were released after the baseline was chosen."""

    def command_for(self, image: str) -> str:
        """The command that starts `image` as it was checked."""
        return without_usage_reports(self.run_command).replace("{image}", image)


Redacted = Annotated[CheckRecord, AfterValidator(without_secrets)]
"""Records of earlier versions can hold secrets, which must not be copied or shown."""


class Release(VersionedRecord):
    tag: str
    digest: str
    content: str
    """A hash of what the image does. Commits that change nothing in it share one."""
    commit: str
    subject: str
    order: Order
    run_url: str | None
    checks: dict[str, Redacted]
    nightly_models: dict[str, str] | None = None
    """The model of each nightly check that was set up at the time. Early records do not say."""


class Nightly(VersionedRecord):
    """The nightly checks of one release."""

    tag: str
    content: str
    checks: dict[str, Redacted]

    @property
    def passed(self) -> bool:
        return all(checked.verdict.outcome == "pass" for checked in self.checks.values())

    @property
    def failed(self) -> list[str]:
        return [name for name, each in self.checks.items() if each.verdict.outcome == "fail"]


class Withdrawal(VersionedRecord):
    """Covers every release with this content."""

    tag: str
    content: str
    decision: Decision


class Hold(VersionedRecord):
    """Keeps the releases after a bad one from being the latest, since they may share its fault."""

    tag: str
    content: str
    start: Order
    """Where the bad content first appeared."""
    check: str | None = None
    """The nightly check that the release failed. None if it was withdrawn."""
    decision: Decision | None = None
    """A copy of the withdrawal's, so that this record can stand in for it."""


class Clearance(VersionedRecord):
    """Ends a hold, from the release that has the fix onwards."""

    hold: str
    """The id of the hold."""
    tag: str
    content: str
    decision: Decision | None = None
    """None if the release passed the nightly check that caused the hold."""


class Drop(VersionedRecord):
    """A force-push took the commits of consecutive releases off the release branch."""

    first: Order
    last: Order


class Restoration(VersionedRecord):
    """Ends a drop. Those of its commits that are still off the branch get a new one."""

    drop: str
    """The id of the drop."""
