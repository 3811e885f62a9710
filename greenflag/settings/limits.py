"""Limits, waivers and prices. The policy pack reads these in projects that use nothing else."""

from typing import Annotated

from pydantic import Field

from greenflag.hardware.gpus import Capacity
from greenflag.settings.base import Model
from greenflag.settings.values import Amount, Count, LimitedGpu
from greenflag.settings.waivers import Waiver as Waiver

MAX_ENTRIES = 200


class Quota(Model):
    gpu: LimitedGpu
    """The GPU model."""
    region: Annotated[str, Field(pattern=r"^[a-z]+-[a-z]+\d+$")] | None = None
    """Counts only the pools of this region."""
    capacity: Capacity | None = None
    """Counts only the pools of this capacity type."""
    max: Count
    """The most GPUs at peak."""


class Limits(Model):
    gpus: dict[LimitedGpu, Count] = Field(default_factory=dict)
    """The most GPUs of each model at peak. A GPU with no limit is refused."""
    quotas: Annotated[tuple[Quota, ...], Field(max_length=MAX_ENTRIES)] = ()
    """Limits for one region or capacity type, on top of those in `gpus`."""
    monthly_usd: Amount | None = None
    """The most that a month at peak may cost."""

    @property
    def all_quotas(self) -> list[Quota]:
        """Every GPU limit, in one form."""
        whole = [Quota.model_construct(gpu=gpu, max=most) for gpu, most in self.gpus.items()]
        return [*whole, *self.quotas]

    bounds = all_quotas
