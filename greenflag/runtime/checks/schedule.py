"""Decides what to measure next, and when to stop."""

from contextlib import ExitStack, suppress

from greenflag.runtime.checks.check_runner import CheckRunner, StopEarly
from greenflag.runtime.checks.results import Results
from greenflag.runtime.checks.server import Server
from greenflag.runtime.checks.variant import Variant


def one_at_a_time(runner: CheckRunner) -> None:
    """Starts the servers in turn. In a job, one fills the GPUs and each start costs minutes.

    The candidate goes first, since a broken one needs no baseline. Stored measurements are tried
    next. Then the images alternate, which cancels drift, until the outcome is decided.
    """
    with suppress(StopEarly):
        while variant := _next_variant(runner):
            runner.progress(f"Starting the {variant.role} (start {variant.starts + 1})")
            with runner.attribute_errors_to(variant), runner.start(variant) as server:
                if variant.starts == 1:
                    _check_correctness(runner, variant, server)
                if runner.template.workload:
                    _check_speed(runner, variant, server)


def side_by_side(runner: CheckRunner) -> None:
    """Alternates between servers that are all up already, round by round."""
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
                    has_enough_rounds = runner.time_round(variant, server)
            if has_enough_rounds and _decided(results, results.controls):
                break
            servers.reverse()
        runner.review_speed()


def _next_variant(runner: CheckRunner) -> Variant | None:
    """Returns the variant to start next, or None if no start could change the outcome."""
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
        control_starts = control.starts
        if control.stored and comparison and not comparison.has_moved:
            control_starts += 1  # Stored measurements that agree count as one start.
        behind = control_starts < candidate.starts
        for variant in (control, candidate) if behind else (candidate, control):
            if variant.starts < results.speed.max_starts:
                return variant
    return None


def _check_correctness(runner: CheckRunner, variant: Variant, server: Server) -> None:
    runner.probe(variant, server)
    # The candidate answers every question. That is cheaper than a second start, and once it is
    # the baseline, its stored answers are complete.
    while runner.results.needs_answers(variant, all_of_them=variant.role == "candidate"):
        runner.ask_batch(variant, server)


def _check_speed(runner: CheckRunner, variant: Variant, server: Server) -> None:
    results = runner.results
    controls = results.controls if variant.role == "candidate" else [variant]
    runner.warm_up(variant, server)
    for _ in range(results.speed.rounds):
        # With no control, all rounds are timed, for the next release to compare with.
        if runner.time_round(variant, server) and controls and _decided(results, controls):
            break
    runner.review_speed()


def _decided(results: Results, controls: list[Variant]) -> bool:
    outcomes = {results.speed_outcome(results.comparison(control)) for control in controls}
    return "fail" in outcomes or "inconclusive" not in outcomes
