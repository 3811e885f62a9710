"""Limits, waivers and prices. The policy pack reads these in projects that use nothing else."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from greenflag.hardware.gpus import ANY_CAPACITY, GPUS, Capacity, find_gpu
from greenflag.names import slug
from greenflag.settings.base import Amount, Count, Model, Text

MAX_ENTRIES = 200
OTHER_GPUS = ("gb200", "gb300", "p100", "p4", "t4", "v100")
"""GPUs that no greenflag pool offers, and that the pack meets in other programs."""

RuleName = Literal[
    "gpu-quota",
    "gpu-quota-pods",
    "gpu-quota-live",
    "monthly-cost",
    "monthly-cost-pods",
    "runner-fit",
    "gpu-requests",
    "namespace-quota",
    "privileged-sidecar-only",
    "pinned-images",
    "no-service-account-keys",
    "no-primitive-roles",
    "no-public-registry",
    "federation-by-id",
    "no-plaintext-secrets",
    "immutable-releases",
    "no-fork-triggers",
    "known-runner-labels",
]
GPU_RULES: tuple[RuleName, ...] = ("gpu-quota", "gpu-quota-pods")
COST_RULES: tuple[RuleName, ...] = ("monthly-cost", "monthly-cost-pods")
"""Each pair is one limit, for a resource and for the stack. A waiver of either covers both."""
CEILING_KEYS: dict[RuleName, str] = {
    **dict.fromkeys((*GPU_RULES, "gpu-quota-live"), "maxGpus"),
    **dict.fromkeys(COST_RULES, "maxMonthlyUsd"),
}
"""For each rule that limits an amount, the key in which its waivers give a ceiling."""


def gpu_model(accelerator: str) -> str:
    """The key under which limits count an accelerator type, or NVIDIA's product label."""
    if known := find_gpu(accelerator):
        return known.name
    name = re.sub(r"^(nvidia-)?(tesla-)?|-vws$", "", slug(accelerator))
    for gpu in GPUS.values():
        if re.search(gpu.product, name.upper().replace("-", " ")):
            return gpu.name
    return name


def _limited_gpu(text: str) -> str:
    model, known = gpu_model(text), (*GPUS, *OTHER_GPUS)
    # Google's own spelling is taken on trust, so that a GPU newer than the tables can have a limit.
    if model in known or re.fullmatch(r"nvidia-[a-z0-9-]{1,40}", text):
        return model
    raise ValueError(f"{text!r} is not a known GPU. Choose from: {', '.join(known)}.")


def _as_day(value: Any) -> Any:
    """Pulumi hands over an unquoted date as a time. Pydantic would read a number as one, too."""
    if day := re.fullmatch(r"(\d{4}-\d\d-\d\d)([ T]00:00:00.*)?", str(value)):
        with suppress(ValueError):
            return date.fromisoformat(day[1])
    raise ValueError(f"{value!r} is not a date. Write it as YYYY-MM-DD.")


def _for_any_capacity(price: Any) -> Any:
    return price if isinstance(price, dict) else dict.fromkeys(ANY_CAPACITY, price)


LimitedGpu = Annotated[str, AfterValidator(_limited_gpu), Field(examples=list(GPUS))]
Price = Annotated[
    dict[Capacity, Amount],
    BeforeValidator(_for_any_capacity, json_schema_input_type=Amount | dict[Capacity, Amount]),
]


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
    def bounds(self) -> list[Quota]:
        """Every GPU limit, in one form."""
        whole = [Quota.model_construct(gpu=gpu, max=most) for gpu, most in self.gpus.items()]
        return [*whole, *self.quotas]


class Waiver(Model):
    rule: RuleName
    """The policy's name."""
    resource: Annotated[Text, Field(min_length=1)]
    """The resource's name, as the refusal gives it, or its URN if several share that name."""
    max_gpus: Count | None = None
    """The most GPUs that the resource may have at peak. Needed for the `gpu-quota` rules."""
    max_monthly_usd: Amount | None = None
    """The most that the resource may cost a month at peak. Needed for the `monthly-cost` rules."""
    reason: Annotated[Text, Field(pattern=r"\S")]
    """Why the rule does not apply."""
    until: Annotated[date, BeforeValidator(_as_day)]
    """The last day, in UTC, on which the waiver holds."""

    @property
    def expired(self) -> bool:
        return self.until < datetime.now(UTC).date()

    @property
    def ceiling(self) -> float:
        """Infinite if it gives none."""
        given = self.max_monthly_usd if self.rule in COST_RULES else self.max_gpus
        return math.inf if given is None else given

    @property
    def lacks_ceiling(self) -> bool:
        return self.rule in CEILING_KEYS and self.ceiling == math.inf

    @property
    def holds(self) -> bool:
        return not self.expired and not self.lacks_ceiling


def lapse_note(waivers: Iterable[Waiver], *names: str) -> str:
    """What to add to a refusal of these resources that one of a rule's waivers used to cover."""
    return "".join(
        f" The waiver for {waiver.resource} ended on {waiver.until}."
        for waiver in waivers
        if waiver.resource in names and waiver.expired
    )


class Prices(Model):
    gpus: dict[LimitedGpu, Price] = Field(default_factory=dict)
    """USD for one GPU for an hour, its share of the host included: one price, or by capacity."""
    machines: dict[str, Price] = Field(default_factory=dict)
    """USD for one node of a machine type for an hour, GPUs included. It outranks `gpus`."""
