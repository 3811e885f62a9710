"""The stored form of a footprint: a stack's `footprint` output.

The next preview compares its own totals and limits with it. Deployed stacks hold this format, so a
change that older records do not fit needs a new version.
"""

from typing import Any, Literal, Self

from pydantic import ConfigDict, ValidationError

from greenflag.settings.base import Model
from greenflag.settings.limits import Limits
from greenflag.settings.policy_config import PolicyConfig
from greenflag.settings.prices import Prices
from greenflag.settings.waivers import Waiver


class FootprintRecord(Model):
    """A stack's totals at its last update, with the limits, prices and waivers of that time."""

    model_config = ConfigDict(extra="ignore")

    version: Literal[1]
    gpus: dict[str, int]
    """Peak GPUs, by the label of a limit, such as `b200` or `b200 (spot)`."""
    idle_usd: int
    """The cost of a month with no job."""
    peak_usd: int
    """The cost of a month with every node up."""
    limits: Limits
    prices: Prices
    waivers: tuple[Waiver, ...]

    @classmethod
    def from_output(cls, output: Any) -> Self | None:
        """Parses a stored output. Returns None if it is absent, damaged or of another version."""
        try:
            return cls.model_validate(output)
        except ValidationError:
            return None

    def to_output(self) -> dict[str, Any]:
        """Returns the JSON to store, without the settings that have their default value."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def policy_config(self) -> PolicyConfig:
        return PolicyConfig(limits=self.limits, prices=self.prices, waivers=self.waivers)
