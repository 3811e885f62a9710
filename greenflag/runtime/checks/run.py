"""The way in: from settings and servers to a verdict."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from greenflag.runtime.checks import gsm8k, prompts, schedule
from greenflag.runtime.checks.client import Endpoint
from greenflag.runtime.checks.evidence import Evidence
from greenflag.runtime.checks.examiner import Examiner
from greenflag.runtime.checks.measurement import Measurement
from greenflag.runtime.checks.server import HttpServer, Server
from greenflag.runtime.checks.side import Side
from greenflag.runtime.checks.verdict import Acceptance, Finding, Role, Subject, Verdict
from greenflag.settings.checks import Check

METHOD = 1
"""Raise this with any change to how a figure is taken, so that stored ones are taken again."""
MAX_WRONG_OUTPUTS = 200

Start = Callable[[], AbstractContextManager[str]]
"""Starts a server and yields its root URL once it is healthy. Raises `Refused` if it never is."""


@dataclass(frozen=True)
class Rival:
    digest: str
    start: Start


def run_checks(
    check: Check,
    subject: Subject,
    candidate: Start,
    *,
    baseline: Rival | None = None,
    reference: Rival | None = None,
    stored: Iterable[Measurement] = (),
    accepted: Acceptance | None = None,
    cache: Path,
    progress: Callable[[str], None],
    by_hand: bool = False,
    api_key: str | None = None,
) -> Verdict:
    """Only one server runs at a time, unless they are all up already, as they are `by_hand`."""

    def side(role: Role, digest: str | None, start: Start) -> Side:
        @contextmanager
        def serve() -> Iterator[Server]:
            with start() as url:
                endpoint = Endpoint(url, subject.conditions.model, check.request_seconds, api_key)
                yield HttpServer(endpoint, chat_only=check.chat_only)

        return Side(role, digest, serve)

    if reference and baseline and reference.digest == baseline.digest:
        reference = None
    evidence = Evidence(
        check.correctness,
        check.speed,
        side("candidate", subject.digest, candidate),
        side("baseline", baseline.digest, baseline.start) if baseline else None,
        side("reference", reference.digest, reference.start) if reference else None,
        accepted=accepted,
        paired=by_hand,
    )
    questions, notes = [], []
    try:
        questions = gsm8k.load(check.correctness, cache) if check.only != "speed" else []
    except gsm8k.Unavailable as error:
        if not baseline and check.correctness.min_accuracy is None:
            notes.append(f"{error} With no baseline and no floor, it would have decided nothing.")
        elif by_hand:
            evidence.settled.append(
                Finding(name="GSM8K", outcome="inconclusive", detail=str(error))
            )
        else:
            raise
    return decide(check, subject, evidence, questions, list(stored), progress, notes)


def decide(
    check: Check,
    subject: Subject,
    evidence: Evidence,
    questions: Sequence[gsm8k.Question],
    stored: Sequence[Measurement],
    progress: Callable[[str], None],
    notes: Sequence[str] = (),
) -> Verdict:
    """Runs the trial on whatever the sides start. The simulation enters here."""
    load = check.speed.model_dump(
        include={"concurrency", "input_tokens", "output_tokens", "round_seconds"}
    )
    asked = (prompts.LOGPROB_PROMPTS, prompts.SHOTS, questions)
    template = Measurement(
        digest=None,
        conditions=subject.conditions,
        workload="" if check.only == "correctness" else _fingerprint(check, load, prompts.WORDS),
        quiz="" if check.only == "speed" else _fingerprint(check, *asked),
    )
    evidence.questions = len(questions)
    for rival in evidence.rivals:
        rival.recall(stored, template)

    examiner = Examiner(evidence, template, questions, progress)
    (schedule.side_by_side if evidence.paired else schedule.one_at_a_time)(examiner)

    served = Finding(name="Replies", outcome="pass", detail="all were whole and free of errors")
    return Verdict(
        subject=subject,
        findings=tuple(evidence.findings() or [served]),
        baseline=evidence.baseline.digest if evidence.baseline else None,
        reference=evidence.reference.digest if evidence.reference else None,
        accepted=evidence.accepted,
        metrics=tuple(evidence.metrics()),
        notes=(*notes, *_notes(check, evidence)),
        wrong_outputs=tuple(examiner.wrong_outputs()[:MAX_WRONG_OUTPUTS]),
        measurements=tuple(examiner.measurements),
    )


def _fingerprint(check: Check, *values: object) -> str:
    return hashlib.sha256(repr((METHOD, check.chat_only, values)).encode()).hexdigest()[:16]


def _notes(check: Check, evidence: Evidence) -> Iterator[str]:
    if check.only:
        yield f"Only {check.only} was checked."
    if check.only != "speed" and check.correctness.gsm8k == "off":
        yield "GSM8K is off."
    if answers := evidence.candidate.answers:
        if len(answers) < evidence.questions:
            yield f"The GSM8K score rests on {len(answers)} of {evidence.questions} questions."
        if 100 * answers.count("1") / len(answers) < check.correctness.max_accuracy_loss:
            yield "The GSM8K score is so low that no comparison with it could show a loss."
    for side in (evidence.candidate, evidence.baseline):
        if evidence.baseline and side and side.offers and not side.logprobs:
            yield f"The {side.role} offers no logprobs, so they were not compared."
    if not evidence.paired:
        counts = (
            f"{side.role} {side.starts}"
            + (f" and {len(side.stored)} stored" if side.stored else "")
            for side in evidence.sides
        )
        yield f"Server starts: {', '.join(counts)}."
