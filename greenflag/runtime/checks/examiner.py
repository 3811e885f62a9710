"""Takes each kind of measurement, adds it to the evidence, and stops when nothing can pass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NoReturn

from greenflag.errors import Inconclusive, Refused
from greenflag.runtime.checks import probes, speed
from greenflag.runtime.checks.client import BadReply
from greenflag.runtime.checks.evidence import Evidence
from greenflag.runtime.checks.gsm8k import Question
from greenflag.runtime.checks.measurement import Measurement
from greenflag.runtime.checks.server import Server
from greenflag.runtime.checks.side import Side
from greenflag.runtime.checks.verdict import Finding, Outcome, WrongOutput

BATCH = 64
"""Questions between two looks at the answers."""
MIN_GARBLED = 4
"""Garbled answers that it takes to fail a batch. The last batch can be a single question."""
FIRST_LOOK = 4
"""Rounds before a start counts."""


class Stop(Exception):
    """No further measurement could lead to a pass. The reason is among the findings."""


@dataclass
class Examiner:
    evidence: Evidence
    template: Measurement
    """Carries the conditions. An empty `quiz` or `workload` leaves that half out."""
    questions: Sequence[Question]
    progress: Callable[[str], None]
    measurements: list[Measurement] = field(default_factory=list)
    _wrong_probes: list[WrongOutput] = field(default_factory=list)
    _mistakes: dict[int, WrongOutput] = field(default_factory=dict)

    @contextmanager
    def blaming(self, side: Side) -> Iterator[None]:
        """The candidate's trouble is the commit's. Another image's leaves the question open."""
        try:
            yield
        except (Refused, Inconclusive) as error:
            at_fault = side.role == "candidate" and isinstance(error, Refused)
            self._end(f"The {side.role}'s server", "fail" if at_fault else "inconclusive", error)

    @contextmanager
    def start(self, side: Side) -> Iterator[Server]:
        side.starts += 1
        side.rounds = []
        try:
            with side.start() as server:
                yield server
        finally:
            taken = {"digest": side.digest, "taken": datetime.now(UTC), "rounds": (*side.rounds,)}
            quiz = {"offers": side.offers, "logprobs": side.logprobs, "answers": side.answers}
            update = {**taken, **(quiz if side.starts == 1 else {})}
            self.measurements.append(self.template.model_copy(update=update))

    def probe(self, side: Side, server: Server) -> None:
        if not self.template.quiz or side.offers:
            return
        self.progress(f"Probing the {side.role}")
        findings, wrong = probes.judge(server.probe())
        if side.role == "candidate":
            self.evidence.settled += findings
            self._wrong_probes = wrong
            _stop_on_failure(findings)
        elif failure := next((f for f in findings if f.outcome == "fail"), None):
            raise BadReply(f"it fails the probes itself: {failure.detail}")
        side.logprobs = server.logprobs() if "logprobs" in server.offers else ()
        side.offers = server.offers
        _stop_on_failure(self.evidence.agreement())

    def ask_batch(self, side: Side, server: Server) -> None:
        asked = len(side.answers)
        batch = self.questions[asked : asked + BATCH]
        self.progress(f"Asking the {side.role} GSM8K questions {asked + 1} to {asked + len(batch)}")
        outputs = server.answer(batch)
        # The probes have short prompts and small batches, and without a baseline no score fails.
        ends = (output.strip()[-400:] for output in outputs)
        garbled = [text for text in ends if probes.is_garbage(text) or probes.loops(text)]
        are_enough = len(garbled) >= min(MIN_GARBLED, len(self.questions))
        if are_enough and len(garbled) > len(batch) / 2:
            raise BadReply(f"most GSM8K answers are empty, unreadable or loop: {garbled[0][:80]!r}")
        for question, output in zip(batch, outputs, strict=True):
            right = question.is_answered_by(output)
            if not right and side.role == "candidate":
                self._mistakes[len(side.answers)] = question.mistake(output)
            side.answers += "01"[right]
        _stop_on_failure(self.evidence.accuracy())

    def warm_up(self, side: Side, server: Server) -> None:
        if "usage" not in server.offers:
            self._void_speed(f"the {side.role}'s streams have no `usage` to count tokens from")
        self.progress(f"Warming up the {side.role}")
        server.round(self.evidence.speed)

    def time_round(self, side: Side, server: Server) -> bool:
        """Says whether this start has enough rounds to count."""
        self.progress(f"Timing the {side.role}, round {len(side.rounds) + 1}")
        side.rounds.append(server.round(self.evidence.speed))
        if len(side.rounds) < min(FIRST_LOOK, self.evidence.speed.rounds):
            return False
        side.series[side.starts - 1 :] = [speed.Series(tuple(side.rounds))]
        if speed.client_bound(side.rounds, share=0.5):
            self.review_speed()
        return True

    def review_speed(self) -> None:
        if any(speed.client_bound(side.rounds) for side in self.evidence.sides):
            self._void_speed(
                "the client was the bottleneck, so the figures are not the server's. Give it a "
                "free CPU core, or lower the concurrency"
            )
        for rival in self.evidence.rivals:
            if problem := speed.unequal_work(self.evidence.candidate.series, rival.timed):
                self._void_speed(problem)
        _stop_on_failure(self.evidence.speed_findings())

    def wrong_outputs(self) -> list[WrongOutput]:
        """Questions that the baseline got right come first: they say most about what broke."""
        theirs = self.evidence.baseline.answers if self.evidence.baseline else ""
        numbers = sorted(self._mistakes, key=lambda number: theirs[number : number + 1] != "1")
        return self._wrong_probes + [self._mistakes[number] for number in numbers]

    def _void_speed(self, reason: str) -> NoReturn:
        self.evidence.candidate.series.clear()
        self._end("Speed", "inconclusive", reason)

    def _end(self, name: str, outcome: Outcome, detail: object) -> NoReturn:
        self.evidence.settled.append(Finding(name=name, outcome=outcome, detail=str(detail)))
        raise Stop


def _stop_on_failure(findings: list[Finding]) -> None:
    if any(finding.outcome == "fail" for finding in findings):
        raise Stop
