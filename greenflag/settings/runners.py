"""Runners: how many jobs of what size may use which pools."""

from datetime import datetime
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, field_validator

from greenflag.settings.base import Model
from greenflag.settings.values import Amount, Count, Name, Positive, one_or_many

MACHINE_TYPE = r"^[a-z][a-z0-9]+-(standard|highmem|highcpu)-([1-9][0-9]{0,2})(-lssd)?$"

Mode = Literal["scale-set", "deployment"]
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS = get_args(Day)
Days = Annotated[tuple[Day, ...], Field(min_length=1, max_length=7), BeforeValidator(one_or_many)]
CachePath = Annotated[str, Field(pattern=r"^(/[\w-][\w.-]*){2,}$", max_length=200)]
Hour = Annotated[Count, Field(le=24)]


class Warm(Model):
    runners: Positive = 1
    """Idle runners to keep during these hours."""
    days: Days = ("mon", "tue", "wed", "thu", "fri")
    """The days on which the warm hours start."""
    from_hour: Hour
    """The hour at which they start."""
    to_hour: Hour
    """The hour at which they end. One before `fromHour` is on the next day."""
    time_zone: str
    """An IANA time zone, such as `America/Los_Angeles`."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"{name!r} is not a time zone. Give an IANA name, such as Europe/Berlin."
            ) from None

    def includes(self, moment: datetime) -> bool:
        local = moment.astimezone(ZoneInfo(self.time_zone))
        length = (self.to_hour - self.from_hour) % 24 or 24
        return any(
            (local.weekday() * 24 + local.hour - DAYS.index(day) * 24 - self.from_hour) % (7 * 24)
            < length
            for day in self.days
        )


class Runner(Model):
    pool: Annotated[
        tuple[Name, ...], Field(min_length=1, max_length=7), BeforeValidator(one_or_many)
    ]
    """A pool, or pools of one cluster and GPU model in order of preference."""
    gpus: Positive = 1
    """GPUs for each job."""
    max: Count = 1
    """The most jobs at once. A Deployment always runs this many pods."""
    min: Count = 0
    """Idle runners that a scale set keeps at all hours. They hold their GPUs."""
    mode: Mode = "scale-set"
    """`scale-set` goes down to zero. `deployment` needs rights in one namespace only."""
    serves: Name | None = None
    """Another runner, in another cluster, whose label this one also serves."""
    warm: Warm | None = None
    """Hours in which a scale set keeps runners ready."""


class Builders(Model):
    machine_type: Annotated[str, Field(pattern=MACHINE_TYPE)] = "n2d-standard-32"
    """The machine type of builder nodes on GKE. Two builders share a node."""
    min_nodes: Count | None = None
    """Builder nodes that stay up with their caches. By default 1 if any GPU node does, else 0."""
    max_nodes: Positive = 3
    """The most builder nodes on GKE."""
    max: Annotated[Positive, Field(le=100)] = 2
    """The most builds at once for each engine."""
    cpus: Annotated[Amount, Field(gt=0, le=1024)] = 8
    """CPUs that a builder requests on an existing cluster."""
    memory_gb: Annotated[Amount, Field(gt=0, le=8192)] = 32
    """GiB that a builder requests on an existing cluster."""
    cache_path: CachePath | None = None
    """The builders' cache folder on an existing cluster. By default that of the pools there."""
