"""Where a step's time went. Steps hand it to the gate in outputs named `timings-<step>`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from json import dumps
from time import monotonic, time


@dataclass
class Timings:
    started: float = field(default_factory=time)
    ended: float = 0
    phases: dict[str, float] = field(default_factory=dict)
    """Seconds, by name. A phase inside another is not counted in the outer one."""

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        before, start = sum(self.phases.values()), monotonic()
        try:
            yield
        finally:
            inner = sum(self.phases.values()) - before
            seconds = self.phases.get(name, 0) + monotonic() - start - inner
            self.phases[name] = round(seconds, 3)

    def json(self) -> str:
        return dumps({**asdict(self), "ended": time()}, separators=(",", ":"))
