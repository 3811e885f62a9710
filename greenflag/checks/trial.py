"""Decides what to measure next, and when to stop.

A server start costs minutes, so the candidate goes first (a broken one needs no baseline), stored
measurements are tried before the baseline is started, and the images then take turns, which cancels
drift, for only as long as the answer is open.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from greenflag.checks import probes, speed
from greenflag.checks.client import BadReply
from greenflag.checks.evidence import Evidence
from greenflag.checks.gsm8k import Question
from greenflag.checks.measurement import Measurement, Round
from greenflag.checks.server import Server
from greenflag.checks.side import Side
from greenflag.checks.verdict import Finding, Outcome, WrongOutput, worst
from greenflag.errors import Inconclusive, Refused

BATCH = 64
"""Questions between two looks at the answers."""
FIRST_LOOK = 4
"""Rounds before a start counts."""


class _Stop(Exception):
    """No further measurement could lead to a pass. The reason is among the findings."""


@dataclass
class Trial:
    evidence: Evidence
    template: Measurement
    """Carries the conditions. An empty `quiz` or `workload` leaves that half out."""
    questions: Sequence[Question]
    progress: Callable[[str], None]
    measurements: list[Measurement] = field(default_factory=list)
    wrong_outputs: list[WrongOutput] = field(default_factory=list)
    mistakes: dict[int, WrongOutput] = field(default_factory=dict)
    """The candidate's wrong GSM8K answers, by question."""

    def one_at_a_time(self) -> None:
        """For a job, in which one server fills the GPUs."""
        with suppress(_Stop):
            while side := self._next_side():
                with self._blame(side), self._start(side) as server:
                    self._visit(side, server)

    def side_by_side(self) -> None:
        """For servers that are up already, and can take turns at no cost."""
        with suppress(_Stop), ExitStack() as stack:
            servers = []
            for side in (self.evidence.candidate, *self.evidence.rivals):
                with self._blame(side):
                    servers.append((side, stack.enter_context(self._start(side))))
                    self._examine(*servers[-1])
            while self.questions and (not servers[0][0].answers or self._accuracy_is_open()):
                for side, server in servers:
                    with self._blame(side):
                        self._ask(side, server)
            if self.template.workload:
                self._take_turns(servers)

    def _next_side(self) -> Side | None:
        candidate, baseline = self.evidence.candidate, self.evidence.baseline
        if not candidate.starts:
            return candidate
        if self.template.quiz and baseline and not baseline.starts:
            behind = len(baseline.answers) < len(self.questions)
            if not baseline.offers or (behind and self._accuracy_is_open()):
                return baseline
        for rival in self.evidence.rivals if self.template.workload else ():
            comparison = self.evidence.comparison(rival)
            if self.evidence.speed_outcome(comparison) != "inconclusive":
                continue
            credit = bool(rival.stored and comparison and not comparison.surprising)
            turns = (
                (rival, candidate)
                if rival.starts + credit < candidate.starts
                else (candidate, rival)
            )
            for side in turns:
                if side.starts < self.evidence.speed.max_starts:
                    return side
        return None

    def _visit(self, side: Side, server: Server) -> None:
        first, rounds = side.starts == 1, list[Round]()
        try:
            if first and side.role != "reference":
                self._examine(side, server)
                # The candidate answers all: a second start would cost more than the questions,
                # and as the next baseline it then needs no start for them at all.
                while len(side.answers) < len(self.questions) and (
                    side.role == "candidate" or not side.answers or self._accuracy_is_open()
                ):
                    self._ask(side, server)
            if self.template.workload:
                self._warm_up(side, server)
                while len(rounds) < self.evidence.speed.rounds:
                    if self._round(side, server, rounds) and self._speed_is_settled(side):
                        break
                self._stop_if_speed_is_decided()
        finally:
            self._record(side, rounds, quiz=first)

    def _take_turns(self, servers: list[tuple[Side, Server]]) -> None:
        rounds: dict[str, list[Round]] = {side.role: [] for side, _ in servers}
        for side, server in servers:
            with self._blame(side):
                self._warm_up(side, server)
        candidate = self.evidence.candidate
        for turn in range(self.evidence.speed.rounds):
            for side, server in reversed(servers) if turn % 2 else servers:
                with self._blame(side):
                    self._round(side, server, rounds[side.role])
            if candidate.series and (len(servers) == 1 or self._speed_is_settled(candidate)):
                break
        for side, _ in servers:
            self._record(side, rounds[side.role], quiz=True)
        self._stop_if_speed_is_decided()

    def _examine(self, side: Side, server: Server) -> None:
        if not self.template.quiz or side.offers:
            return
        self.progress(f"Probing the {side.role}")
        findings, wrong = probes.judge(server.probe())
        failures = [finding for finding in findings if finding.outcome == "fail"]
        if side.role == "candidate":
            self.evidence.settled += findings
            self.wrong_outputs += wrong
            self._stop_on_failure(failures)
        elif failures:
            raise BadReply(f"it fails the probes itself: {failures[0].detail}")
        side.logprobs = server.logprobs() if "logprobs" in server.offers else ()
        side.offers = server.offers
        self._stop_on_failure(self.evidence.agreement())

    def _ask(self, side: Side, server: Server) -> None:
        asked = len(side.answers)
        batch = self.questions[asked : asked + BATCH]
        self.progress(f"Asking the {side.role} GSM8K questions {asked + 1} to {asked + len(batch)}")
        outputs = server.answer(batch)
        for question, output in zip(batch, outputs, strict=True):
            right = question.is_answered_by(output)
            if not right and side.role == "candidate":
                self.mistakes[len(side.answers)] = question.mistake(output)
            side.answers += "01"[right]
        # The probes have short prompts and small batches, and without a baseline no score fails.
        garbled = [output for output in outputs if probes.is_garbage(output.strip())]
        if len(garbled) > BATCH / 2:
            raise BadReply(f"most GSM8K answers are empty or unreadable: {garbled[0][:80]!r}")
        self._stop_on_failure(self.evidence.accuracy())

    def _accuracy_is_open(self) -> bool:
        sides = (self.evidence.candidate, self.evidence.baseline)
        more = any(side and len(side.answers) < len(self.questions) for side in sides)
        unpaired = self.evidence.baseline and not self.evidence.baseline.answers
        return more and bool(unpaired or _outcome(self.evidence.accuracy()) == "inconclusive")

    def _warm_up(self, side: Side, server: Server) -> None:
        if "usage" not in server.offers:
            self._give_up(
                f"the {side.role} sends no `usage` in streams, so tokens cannot be counted"
            )
        self.progress(f"Warming up the {side.role}")
        server.round(self.evidence.speed)

    def _round(self, side: Side, server: Server, rounds: list[Round]) -> bool:
        """Measures one more round of this start, and says whether the start counts yet."""
        self.progress(f"Timing the {side.role}, round {len(rounds) + 1}")
        rounds.append(server.round(self.evidence.speed))
        enough = min(FIRST_LOOK, self.evidence.speed.rounds)
        if len(rounds) > enough:
            side.series.pop()
        if len(rounds) >= enough:
            side.series.append(speed.Series(tuple(rounds)))
        return len(rounds) >= enough

    def _speed_is_settled(self, side: Side) -> bool:
        """Whether more rounds of `side` are of no use. A first release's are of use to the next."""
        rivals = self.evidence.rivals if side.role == "candidate" else [side]
        outcomes = [self.evidence.speed_outcome(self.evidence.comparison(r)) for r in rivals]
        return bool(outcomes) and worst(outcomes) != "inconclusive"

    def _stop_if_speed_is_decided(self) -> None:
        sides = (self.evidence.candidate, *self.evidence.rivals)
        if any(speed.client_bound(series.rounds) for each in sides for series in each.series):
            self._give_up(
                "the client was the bottleneck, so the figures are not the server's. Give it a "
                "free CPU core, or lower the concurrency"
            )
        comparisons = [
            c for rival in self.evidence.rivals if (c := self.evidence.comparison(rival))
        ]
        for comparison in comparisons:
            if comparison.obstacle:
                self._give_up(comparison.obstacle)
        if any(self.evidence.speed_outcome(comparison) == "fail" for comparison in comparisons):
            raise _Stop

    def _give_up(self, reason: str) -> None:
        for side in (self.evidence.candidate, *self.evidence.rivals):
            side.series.clear()
        self.evidence.settled.append(Finding(name="Speed", outcome="inconclusive", detail=reason))
        raise _Stop

    def _stop_on_failure(self, findings: list[Finding]) -> None:
        if _outcome(findings) == "fail":
            raise _Stop

    def _record(self, side: Side, rounds: list[Round], *, quiz: bool) -> None:
        values: dict[str, object] = {"rounds": tuple(rounds), "taken": datetime.now(UTC)}
        if quiz:
            values |= {"offers": side.offers, "logprobs": side.logprobs, "answers": side.answers}
        self.measurements.append(self.template.model_copy(update={"digest": side.digest, **values}))

    @contextmanager
    def _start(self, side: Side) -> Iterator[Server]:
        side.starts += 1
        if not self.evidence.paired:
            self.progress(f"Starting the {side.role} (start {side.starts})")
        with side.start() as server:
            yield server

    @contextmanager
    def _blame(self, side: Side) -> Iterator[None]:
        """The candidate's trouble is the commit's. Another image's leaves the question open."""
        try:
            yield
        except (Refused, Inconclusive) as error:
            at_fault = side.role == "candidate" and isinstance(error, Refused)
            name, detail = f"The {side.role}'s server", str(error)
            outcome: Outcome = "fail" if at_fault else "inconclusive"
            self.evidence.settled.append(Finding(name=name, outcome=outcome, detail=detail))
            raise _Stop from None


def _outcome(findings: list[Finding]) -> Outcome:
    return worst(finding.outcome for finding in findings)
