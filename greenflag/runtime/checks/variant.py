"""One image's part in a trial: how to start it, and what is known about it so far."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from greenflag.runtime.checks.measurement import Continuation, Measurement, Round
from greenflag.runtime.checks.server import Server
from greenflag.runtime.checks.stats.speed import StartRounds, client_bound
from greenflag.runtime.checks.verdict import VariantRole

STORED_AGE = timedelta(days=30)
STORED_STARTS = 8


@dataclass
class Variant:
    role: VariantRole
    digest: str | None
    start: Callable[[], AbstractContextManager[Server]]
    starts: int = 0
    rounds: list[Round] = field(default_factory=list)
    """Of the latest start."""
    series: list[StartRounds] = field(default_factory=list)
    stored: list[StartRounds] = field(default_factory=list)
    capabilities: tuple[str, ...] = ()
    """Empty until the correctness half has seen this image, now or in an earlier job."""
    logprobs: tuple[Continuation, ...] = ()
    answers: str = ""

    @property
    def timed(self) -> list[StartRounds]:
        return self.series or self.stored

    def load_cached(self, stored: Iterable[Measurement], now: Measurement) -> None:
        """Takes over the earlier measurements of this image that were made as `now` will be."""

        def setting(measurement: Measurement) -> object:
            return measurement.conditions.model_copy(update={"gpu_ids": ()})

        # By time, so that a start that two verdicts carry counts once.
        by_time = {m.taken: m for m in stored if m.digest == self.digest}
        alike = [m for _, m in sorted(by_time.items()) if setting(m) == setting(now)]

        # Two GPUs of one model compute alike, but can differ by half in speed.
        gpus = set(now.conditions.gpu_ids)
        timed = [
            m
            for m in alike
            if (m.workload, set(m.conditions.gpu_ids)) == (now.workload, gpus)
            and gpus
            and len(m.rounds) > 1
            and not client_bound(m.rounds)
            and datetime.now(UTC) - m.taken < STORED_AGE
        ]
        self.stored = [StartRounds(m.rounds) for m in timed[-STORED_STARTS:]]

        if quizzed := [
            m for m in alike if m.eval_fingerprint == now.eval_fingerprint and m.capabilities
        ]:
            best = max(quizzed, key=lambda m: len(m.answers))
            self.capabilities, self.logprobs, self.answers = (
                best.capabilities,
                best.logprobs,
                best.answers,
            )
