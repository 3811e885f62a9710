"""The result of one check. Stored beside the image, and read by every later release."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field, computed_field

from greenflag.errors import Inconclusive, UserError
from greenflag.runtime.checks.measurement import Conditions, Measurement, StoredModel

Outcome = Literal["pass", "fail", "inconclusive"]
VariantRole = Literal["candidate", "baseline", "reference"]


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    seen = set(outcomes)
    return "fail" if "fail" in seen else "inconclusive" if "inconclusive" in seen else "pass"


class Subject(StoredModel):
    """What was checked, and where."""

    conditions: Conditions
    digest: str | None = None
    commit: str | None = None
    node: str | None = None
    real_gpu: bool = False
    """Whether the GPU probe found real hardware. Without it no report says "verified on"."""


class Acceptance(StoredModel):
    """Someone's decision to ship this image even if it is slower."""

    reason: str = Field(min_length=1)
    by: str


class Finding(StoredModel):
    """One gate and what it found."""

    name: str
    outcome: Outcome
    detail: str

    @property
    def gist(self) -> str:
        """The first line. Those after it hold such things as a server's log."""
        return self.detail.partition("\n")[0]


class Change(StoredModel):
    """The candidate's figure less another image's, with its interval."""

    against: VariantRole
    other: float
    estimate: float
    low: float
    high: float
    unit: Literal["%", "points"]
    outcome: Outcome

    def __str__(self) -> str:
        unit = "%" if self.unit == "%" else f" {self.unit}"
        return f"{self.estimate:+z.1f}{unit} ({self.low:+z.1f} to {self.high:+z.1f})"


class Metric(StoredModel):
    name: str
    value: float
    unit: str
    headline: bool = False
    """Shown in announcements and trends."""
    changes: tuple[Change, ...] = ()


class WrongOutput(StoredModel):
    gate: str
    prompt: str
    expected: str
    output: str


class Verdict(StoredModel):
    version: Literal[1] = 1
    subject: Subject
    findings: tuple[Finding, ...] = Field(min_length=1)
    baseline: str | None = None
    """The digest, or by hand the URL, that was compared with. None means no baseline."""
    reference: str | None = None
    accepted: Acceptance | None = None
    metrics: tuple[Metric, ...] = ()
    notes: tuple[str, ...] = ()
    """What was left out or reused, and why."""
    wrong_outputs: tuple[WrongOutput, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    """Every server start of this run, of whichever image. Later runs take them as `stored`."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Outcome:
        return worst(finding.outcome for finding in self.findings)

    @property
    def cause(self) -> str:
        """Why this is not a pass."""
        decisive = [f for f in self.findings if f.outcome == self.outcome != "pass"]
        return "; ".join(f"{finding.name}: {finding.gist}" for finding in decisive)

    def require_pass(self) -> None:
        """Raises the error that carries this verdict's exit code."""
        if self.outcome != "pass":
            raise (UserError if self.outcome == "fail" else Inconclusive)(self.cause)
