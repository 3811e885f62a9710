"""Decides what to measure next, and when there is enough."""

from contextlib import ExitStack, suppress

from greenflag.runtime.checks.evidence import Evidence
from greenflag.runtime.checks.examiner import Examiner, Stop
from greenflag.runtime.checks.server import Server
from greenflag.runtime.checks.side import Side


def one_at_a_time(examiner: Examiner) -> None:
    """For a job, where one server fills the GPUs and each start costs minutes.

    The candidate goes first, since a broken one needs no baseline. Stored measurements are tried
    next. Then the images take turns, which cancels drift, for as long as the answer is open.
    """
    with suppress(Stop):
        while side := _next_side(examiner):
            examiner.progress(f"Starting the {side.role} (start {side.starts + 1})")
            with examiner.blaming(side), examiner.start(side) as server:
                if side.starts == 1:
                    _quiz(examiner, side, server)
                if examiner.template.workload:
                    _time(examiner, side, server)


def side_by_side(examiner: Examiner) -> None:
    """For servers that are up already, and can take turns at no cost."""
    evidence = examiner.evidence
    with suppress(Stop), ExitStack() as stack:
        servers: list[tuple[Side, Server]] = []
        for side in evidence.sides:
            with examiner.blaming(side):
                servers.append((side, stack.enter_context(examiner.start(side))))
                examiner.probe(*servers[-1])
        while evidence.needs_answers(evidence.candidate):
            for side, server in servers:
                with examiner.blaming(side):
                    examiner.ask_batch(side, server)
        if not examiner.template.workload:
            return
        for side, server in servers:
            with examiner.blaming(side):
                examiner.warm_up(side, server)
        for _ in range(evidence.speed.rounds):
            for side, server in servers:
                with examiner.blaming(side):
                    counts = examiner.time_round(side, server)
            if counts and _decided(evidence, evidence.rivals):
                break
            servers.reverse()
        examiner.review_speed()


def _next_side(examiner: Examiner) -> Side | None:
    evidence = examiner.evidence
    candidate = evidence.candidate
    if not candidate.starts:
        return candidate
    for rival in evidence.rivals:
        unprobed = examiner.template.quiz and rival is evidence.baseline and not rival.offers
        if not rival.starts and (unprobed or evidence.needs_answers(rival)):
            return rival
    correctness = (*evidence.agreement(), *evidence.accuracy())
    if not examiner.template.workload or any(f.outcome != "pass" for f in correctness):
        return None
    for rival in evidence.rivals:
        if _decided(evidence, [rival]):
            continue
        comparison = evidence.comparison(rival)
        credit = bool(rival.stored and comparison and not comparison.surprising)
        behind = rival.starts + credit < candidate.starts
        for side in (rival, candidate) if behind else (candidate, rival):
            if side.starts < evidence.speed.max_starts:
                return side
    return None


def _quiz(examiner: Examiner, side: Side, server: Server) -> None:
    examiner.probe(side, server)
    # The candidate answers everything: a second start would cost more than the questions do,
    # and as the next baseline it then needs no start for them.
    while examiner.evidence.needs_answers(side, all_of_them=side.role == "candidate"):
        examiner.ask_batch(side, server)


def _time(examiner: Examiner, side: Side, server: Server) -> None:
    evidence = examiner.evidence
    rivals = evidence.rivals if side.role == "candidate" else [side]
    examiner.warm_up(side, server)
    for _ in range(evidence.speed.rounds):
        # With no rival, every round is kept for the next release to compare with.
        if examiner.time_round(side, server) and rivals and _decided(evidence, rivals):
            break
    examiner.review_speed()


def _decided(evidence: Evidence, rivals: list[Side]) -> bool:
    outcomes = {evidence.speed_outcome(evidence.comparison(rival)) for rival in rivals}
    return "fail" in outcomes or "inconclusive" not in outcomes
