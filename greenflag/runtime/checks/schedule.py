"""Decides what to measure next, and when there is enough."""

from contextlib import ExitStack, suppress

from greenflag.runtime.checks.check_runner import CheckRunner, StopEarly
from greenflag.runtime.checks.results import Results
from greenflag.runtime.checks.server import Server
from greenflag.runtime.checks.variant import Variant


def one_at_a_time(runner: CheckRunner) -> None:
    """For a job, where one server fills the GPUs and each start costs minutes.

    The candidate goes first, since a broken one needs no baseline. Stored measurements are tried
    next. Then the images take turns, which cancels drift, for as long as the answer is open.
    """
    with suppress(StopEarly):
        while variant := _next_side(runner):
            runner.progress(f"Starting the {variant.role} (start {variant.starts + 1})")
            with runner.attribute_errors_to(variant), runner.start(variant) as server:
                if variant.starts == 1:
                    _quiz(runner, variant, server)
                if runner.template.workload:
                    _time(runner, variant, server)


def side_by_side(runner: CheckRunner) -> None:
    """For servers that are up already, and can take turns at no cost."""
    results = runner.results
    with suppress(StopEarly), ExitStack() as stack:
        servers: list[tuple[Variant, Server]] = []
        for variant in results.variants:
            with runner.attribute_errors_to(variant):
                servers.append((variant, stack.enter_context(runner.start(variant))))
                runner.probe(*servers[-1])
        while results.needs_answers(results.candidate):
            for variant, server in servers:
                with runner.attribute_errors_to(variant):
                    runner.ask_batch(variant, server)
        if not runner.template.workload:
            return
        for variant, server in servers:
            with runner.attribute_errors_to(variant):
                runner.warm_up(variant, server)
        for _ in range(results.speed.rounds):
            for variant, server in servers:
                with runner.attribute_errors_to(variant):
                    counts = runner.time_round(variant, server)
            if counts and _decided(results, results.controls):
                break
            servers.reverse()
        runner.review_speed()


def _next_side(runner: CheckRunner) -> Variant | None:
    results = runner.results
    candidate = results.candidate
    if not candidate.starts:
        return candidate
    for control in results.controls:
        unprobed = (
            runner.template.eval_fingerprint
            and control is results.baseline
            and not control.capabilities
        )
        if not control.starts and (unprobed or results.needs_answers(control)):
            return control
    correctness = (*results.agreement(), *results.accuracy())
    if not runner.template.workload or any(f.outcome != "pass" for f in correctness):
        return None
    for control in results.controls:
        if _decided(results, [control]):
            continue
        comparison = results.comparison(control)
        credit = bool(control.stored and comparison and not comparison.surprising)
        behind = control.starts + credit < candidate.starts
        for variant in (control, candidate) if behind else (candidate, control):
            if variant.starts < results.speed.max_starts:
                return variant
    return None


def _quiz(runner: CheckRunner, variant: Variant, server: Server) -> None:
    runner.probe(variant, server)
    # The candidate answers everything: a second start would cost more than the questions do,
    # and as the next baseline it then needs no start for them.
    while runner.results.needs_answers(variant, all_of_them=variant.role == "candidate"):
        runner.ask_batch(variant, server)


def _time(runner: CheckRunner, variant: Variant, server: Server) -> None:
    results = runner.results
    controls = results.controls if variant.role == "candidate" else [variant]
    runner.warm_up(variant, server)
    for _ in range(results.speed.rounds):
        # With no rival, every round is kept for the next release to compare with.
        if runner.time_round(variant, server) and controls and _decided(results, controls):
            break
    runner.review_speed()


def _decided(results: Results, controls: list[Variant]) -> bool:
    outcomes = {results.speed_outcome(results.comparison(control)) for control in controls}
    return "fail" in outcomes or "inconclusive" not in outcomes
