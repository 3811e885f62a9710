"""Limits and waivers. The policy pack reads these alone, in projects that use nothing else."""

from datetime import date

from pydantic import Field

from greenflag.settings.base import Amount, Count, GpuName, Model, Text


class Limits(Model):
    gpus: dict[GpuName, Count] = Field(default_factory=dict)
    """The most GPUs of each model at peak. A GPU with no limit is refused."""
    monthly_usd: Amount | None = None
    """The most that a month at peak may cost."""


class Waiver(Model):
    rule: str
    """The policy's name."""
    resource: str
    """The resource's name or URN."""
    reason: Text
    """Why the rule does not apply."""
    until: date
    """The last day on which the waiver holds."""


class Prices(Model):
    """Overrides for the price table."""
