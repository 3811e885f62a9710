"""What the measurements so far amount to. An inconclusive finding here means "not yet"."""

from dataclasses import dataclass, field

from greenflag.runtime.checks import accuracy, logprobs, speed
from greenflag.runtime.checks.side import Side
from greenflag.runtime.checks.speed import Comparison
from greenflag.runtime.checks.verdict import Acceptance, Change, Finding, Metric, Outcome, worst
from greenflag.settings.checks import Correctness, Speed

STARTS_TO_FAIL = 2
ROUNDS_TO_FAIL = 7
_VISIBLE = ("completions", "chat", "logprobs", "usage")


@dataclass
class Evidence:
    correctness: Correctness
    speed: Speed
    candidate: Side
    baseline: Side | None = None
    reference: Side | None = None
    questions: int = 0
    accepted: Acceptance | None = None
    paired: bool = False
    settled: list[Finding] = field(default_factory=list)
    """Findings that more measurement cannot change."""

    @property
    def rivals(self) -> list[Side]:
        return [side for side in (self.baseline, self.reference) if side]

    @property
    def sides(self) -> list[Side]:
        return [self.candidate, *self.rivals]

    def needs_answers(self, side: Side, *, all_of_them: bool = False) -> bool:
        if len(side.answers) >= self.questions:
            return False
        gates = self.accuracy() if side is self.candidate else self._accuracy_against(side)
        return all_of_them or not side.answers or any(f.outcome == "inconclusive" for f in gates)

    def agreement(self) -> list[Finding]:
        """Compares the API and the logprobs, once both images have been asked."""
        ours, theirs = self.candidate, self.baseline
        if not (theirs and ours.offers and theirs.offers):
            return []
        if lost := [n for n in _VISIBLE if n in theirs.offers and n not in ours.offers]:
            detail = f"the baseline offers {', '.join(lost)}, and the candidate does not"
            return [Finding(name="API", outcome="fail", detail=detail)]
        if ours.logprobs and theirs.logprobs:
            limit = self.correctness.max_logprob_shift
            return [logprobs.judge(ours.logprobs, theirs.logprobs, limit)]
        return []

    def _accuracy_limit(self, rival: Side) -> tuple[str, float]:
        if rival is self.reference:
            return "maxAccuracyDrift", self.correctness.max_accuracy_drift
        return "maxAccuracyLoss", self.correctness.max_accuracy_loss

    def _accuracy_change(self, rival: Side) -> Change | None:
        if not (rival.answers and self.candidate.answers):
            return None
        limit = self._accuracy_limit(rival)[1]
        return accuracy.compare(
            self.candidate.answers, rival.answers, self.questions, limit, rival.role
        )

    def _accuracy_against(self, rival: Side) -> list[Finding]:
        if not (change := self._accuracy_change(rival)):
            return []
        key, limit = self._accuracy_limit(rival)
        pairs = min(len(self.candidate.answers), len(rival.answers))
        name = "GSM8K against the reference" if rival is self.reference else "GSM8K"
        detail = f"{change} on {pairs} paired questions; {key} is {limit:g}"
        return [Finding(name=name, outcome=change.outcome, detail=detail)]

    def accuracy(self) -> list[Finding]:
        findings = [finding for rival in self.rivals for finding in self._accuracy_against(rival)]
        answers, floor = self.candidate.answers, self.correctness.min_accuracy
        if answers and floor is not None:
            outcome = accuracy.against_floor(answers, self.questions, floor)
            detail = f"{answers.count('1')} of {len(answers)} right; minAccuracy is {floor:g}"
            findings.append(Finding(name="GSM8K floor", outcome=outcome, detail=detail))
        return findings

    def comparison(self, rival: Side) -> Comparison | None:
        ours = self.candidate.series
        if not (ours and rival.timed):
            return None
        # A few odd rounds, or one odd start of either image, may be a neighbour's doing.
        if self.paired:
            enough = len(ours[0].rounds) >= min(ROUNDS_TO_FAIL, self.speed.rounds)
        else:
            enough = min(len(ours), len(rival.series)) >= min(STARTS_TO_FAIL, self.speed.max_starts)
        return speed.compare(
            ours,
            rival.series,
            rival.stored,
            against=rival.role,
            percent=self._speed_limit(rival)[1],
            paired=self.paired,
            may_fail=enough,
        )

    def speed_outcome(self, comparison: Comparison | None) -> Outcome:
        if not comparison:
            return "inconclusive"
        return "pass" if self.accepted else worst(change.outcome for change in comparison.changes)

    def findings(self) -> list[Finding]:
        return [*self.settled, *self.agreement(), *self.accuracy(), *self.speed_findings()]

    def metrics(self) -> list[Metric]:
        metrics = []
        if answers := self.candidate.answers:
            score = 100 * answers.count("1") / len(answers)
            changes = tuple(filter(None, map(self._accuracy_change, self.rivals)))
            metrics.append(
                Metric(name="GSM8K", value=score, unit="%", headline=True, changes=changes)
            )
        if self.candidate.series:
            comparisons = [c for rival in self.rivals if (c := self.comparison(rival))]
            metrics += speed.metrics(self.candidate.series, comparisons)
        return metrics

    def _speed_limit(self, rival: Side) -> tuple[str, float]:
        if rival is self.reference:
            return "maxDrift", self.speed.max_drift
        return "maxSlowdown", self.speed.max_slowdown

    def speed_findings(self) -> list[Finding]:
        findings = []
        for rival in self.rivals:
            if not (comparison := self.comparison(rival)):
                continue
            outcome, (key, percent) = self.speed_outcome(comparison), self._speed_limit(rival)
            metrics = speed.metrics(self.candidate.series, [comparison])
            shown = worst(change.outcome for change in comparison.changes)
            moved = "; ".join(
                f"{m.name} {m.changes[0]}" for m in metrics if m.changes[0].outcome == shown
            )
            if shown == "pass":
                detail = f"a slowdown of {percent:g}% is ruled out"
            elif self.accepted:
                detail = f"accepted: {moved}"
            elif shown == "fail":
                detail = f"slower: {moved}"
            else:
                detail = (
                    f"a slowdown of {percent:g}% ({key}) is neither shown nor ruled out: {moved}"
                )
            findings.append(
                Finding(name=f"Speed against the {rival.role}", outcome=outcome, detail=detail)
            )
        return findings
