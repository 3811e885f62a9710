"""The order of starts and the use of stored measurements, on the simulation's servers."""

import itertools
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import pytest

from bench.verdicts import trials
from bench.verdicts.simulation import CONDITIONS, Image, Noise, SimulatedJob, SimulatedServer
from greenflag.contract.check_spec import CheckSpec
from greenflag.errors import Inconclusive, RunnerFault, UserError
from greenflag.runtime.checks.verdict import Decision

CHECK = CheckSpec(runner="gpu")
QUIET = Noise(rounds=0.002, starts=0, jobs=0, drift=0, outliers=0, flips=0)
OLD, NEW, SLOW = Image("old"), Image("new"), Image("new", slowdown=0.1)


class RecordingJob(SimulatedJob):
    """Lists the starts. `trouble` maps a start's number to an error, or to the image it acts as."""

    def __init__(self, trouble=None, noise=QUIET):
        super().__init__(np.random.default_rng(0), noise)
        self.order, self.running, self.trouble = [], False, trouble or {}

    @contextmanager
    def start(self, image):
        assert not self.running
        self.order.append(image.digest)
        if isinstance(image := self.trouble.get(len(self.order), image), Exception):
            raise image
        self.running = True
        with super().start(image) as server:
            yield server
        self.running = False


def on_record(image=OLD, check=CHECK):
    return RecordingJob().verdict(check, image).measurements


def test_a_first_release_is_measured_in_full_for_the_next():
    (measurement,) = on_record()
    assert (len(measurement.rounds), len(measurement.answers)) == (12, 1319)


def test_an_unchanged_image_takes_one_start_of_each_and_the_baseline_stops_early():
    verdict = (job := RecordingJob()).verdict(CHECK, NEW, OLD)
    assert (verdict.outcome, job.order) == ("pass", ["new", "old"])
    assert len(verdict.measurements[1].rounds) < 12
    assert len(verdict.measurements[1].answers) < 400


def test_stored_measurements_spare_the_baselines_start():
    verdict = (job := RecordingJob()).verdict(CHECK, NEW, OLD, stored=on_record())
    assert (verdict.outcome, job.order) == ("pass", ["new"])


@pytest.mark.parametrize(
    "change",
    [{"driver": "1"}, {"gpu": "b"}, {"gpu_ids": ("1",)}, {"revision": "b"}, {"flags": ("-O",)}],
    ids=str,
)
def test_under_other_conditions_the_baseline_is_measured_again(change):
    conditions = CONDITIONS.model_copy(update=change)
    (job := RecordingJob()).verdict(CHECK, NEW, OLD, stored=on_record(), conditions=conditions)
    assert job.order == ["new", "old"]


def test_measurements_of_another_image_load_or_month_are_not_used():
    (fresh,) = on_record()
    stale = fresh.model_copy(update={"taken": fresh.taken - timedelta(days=31)})
    longer = on_record(check=CheckSpec(runner="gpu", speed={"output_tokens": 512}))
    (job := RecordingJob()).verdict(
        CHECK, NEW, OLD, stored=[stale, *longer, *on_record(Image("other"))]
    )
    assert job.order == ["new", "old"]


def test_answers_from_another_gpu_of_the_same_model_are_used():
    check = CheckSpec(runner="gpu", only="correctness")
    conditions = CONDITIONS.model_copy(update={"gpu_ids": ("1",)})
    worse = Image("new", accuracy_loss=0.2)
    verdict = (job := RecordingJob()).verdict(
        check, worse, OLD, stored=on_record(), conditions=conditions
    )
    assert (verdict.outcome, job.order) == ("fail", ["new"])
    assert len(verdict.measurements[0].answers) < 200


def test_a_slowdown_fails_only_after_two_starts_of_each_in_this_job():
    verdict = (job := RecordingJob()).verdict(CHECK, SLOW, OLD, stored=on_record())
    assert (verdict.outcome, job.order) == ("fail", ["new", "old", "new", "old"])


@pytest.mark.parametrize(
    ("then", "candidate", "outcome"), [(-0.2, NEW, "pass"), (0.3, SLOW, "fail")]
)
def test_stored_figures_from_a_faster_or_slower_day_do_not_decide(then, candidate, outcome):
    stored = on_record(Image("old", slowdown=then))
    assert RecordingJob().verdict(CHECK, candidate, OLD, stored=stored).outcome == outcome


def test_one_slow_start_does_not_fail_an_image():
    assert RecordingJob({1: SLOW}).verdict(CHECK, NEW, OLD).outcome != "fail"


def test_a_faster_image_passes():
    assert RecordingJob().verdict(CHECK, Image("new", slowdown=-0.3), OLD).outcome == "pass"


def test_too_much_noise_is_inconclusive_after_the_last_start():
    verdict = (job := RecordingJob(noise=Noise(rounds=0.3))).verdict(CHECK, NEW, OLD)
    assert (verdict.outcome, job.order) == ("inconclusive", ["new", "old"] * 6)


@pytest.mark.parametrize(
    ("start", "error", "outcome"),
    [(1, UserError, "fail"), (2, UserError, "inconclusive"), (2, Inconclusive, "inconclusive")],
)
def test_a_server_that_does_not_start_ends_the_check(start, error, outcome):
    verdict = (job := RecordingJob({start: error("it died")})).verdict(CHECK, NEW, OLD)
    assert (verdict.outcome, len(job.order)) == (outcome, start)
    assert "it died" in verdict.cause


def test_a_runner_fault_is_no_verdict():
    with pytest.raises(RunnerFault):
        RecordingJob({2: RunnerFault("dockerd is gone")}).verdict(CHECK, NEW, OLD)


def test_an_accepted_slowdown_passes_and_is_recorded_with_its_size():
    accepted = Decision(reason="fixes a race", by="octocat")
    verdict = (job := RecordingJob()).verdict(CHECK, SLOW, OLD, accepted=accepted)
    assert (verdict.outcome, verdict.accepted, job.order) == ("pass", accepted, ["new", "old"])
    assert verdict.metrics[2].changes[0].estimate == pytest.approx(10, abs=1)


def test_accepting_a_slowdown_excuses_no_wrong_answers():
    accepted, worse = Decision(reason="a", by="b"), Image("new", accuracy_loss=0.1)
    assert RecordingJob().verdict(CHECK, worse, OLD, accepted=accepted).outcome == "fail"


def test_ten_small_losses_pass_the_baseline_and_trip_the_reference():
    ninth, tenth = (Image(str(n), slowdown=1.01**n - 1) for n in (9, 10))
    assert RecordingJob().verdict(CHECK, tenth, ninth).outcome == "pass"
    verdict = RecordingJob().verdict(CHECK, tenth, ninth, OLD)
    assert verdict.outcome == "fail"
    assert verdict.cause.startswith("Speed against the reference")


@pytest.mark.parametrize(("recorded", "order"), [(True, ["10"]), (False, ["10", "9", "old"])])
def test_ten_small_losses_of_accuracy_trip_the_reference(recorded, order):
    check = CheckSpec(runner="gpu", only="correctness")
    ninth, tenth = Image("9", accuracy_loss=0.1), Image("10", accuracy_loss=0.1)
    stored = [*on_record(), *on_record(ninth)] if recorded else ()
    verdict = (job := RecordingJob()).verdict(check, tenth, ninth, OLD, stored=stored)
    assert (verdict.outcome, job.order) == ("fail", order)
    assert verdict.cause.startswith("GSM8K against the reference")


def test_a_reference_on_record_needs_no_start():
    stored = [*on_record(), *on_record(Image("first"))]
    verdict = (job := RecordingJob()).verdict(CHECK, NEW, OLD, Image("first"), stored=stored)
    assert (verdict.outcome, job.order) == ("pass", ["new"])


@pytest.mark.parametrize("baseline", [None, OLD])
def test_a_client_at_its_limit_is_inconclusive(baseline, monkeypatch):
    def saturated(server, settings, measure=SimulatedServer.round):
        return tuple(x.model_copy(update={"client_busy": 0.95}) for x in measure(server, settings))

    monkeypatch.setattr(SimulatedServer, "round", saturated)
    verdict = RecordingJob().verdict(CHECK, NEW, baseline)
    assert verdict.outcome == "inconclusive"
    assert "bottleneck" in verdict.cause


@pytest.mark.parametrize(("candidate", "outcome"), [(NEW, "pass"), (trials.SLOWER, "fail")])
def test_servers_that_are_both_up_are_told_apart_through_drift(candidate, outcome):
    check, noise = (
        CheckSpec(runner="gpu", speed={"rounds": 30}),
        Noise(starts=0, drift=0.5, flips=0),
    )
    for seed in range(20):
        job = SimulatedJob(np.random.default_rng(seed), noise)
        assert job.verdict(check, candidate, OLD, side_by_side=True).outcome == outcome


def test_a_server_that_dies_between_two_turns_fails(monkeypatch):
    rounds = itertools.count()

    def mortal(server, settings, measure=SimulatedServer.round):
        if server.image is NEW and next(rounds) == 6:
            raise UserError("it died")
        return measure(server, settings)

    monkeypatch.setattr(SimulatedServer, "round", mortal)
    job = SimulatedJob(np.random.default_rng(0), Noise(rounds=0.3))
    assert "it died" in job.verdict(CHECK, NEW, OLD, side_by_side=True).cause


def test_no_more_servers_start_once_correctness_cannot_pass():
    check = CheckSpec(runner="gpu", correctness={"max_accuracy_loss": 0.01})
    verdict = (job := RecordingJob(noise=Noise(rounds=0.3, flips=0))).verdict(check, NEW, OLD)
    assert (verdict.outcome, job.order) == ("inconclusive", ["new", "old"])


@pytest.mark.slow
@pytest.mark.parametrize("stored", [False, True])
def test_the_simulated_error_rates_meet_their_targets(stored):
    def rates(image, runs):
        return trials.simulate(image, Noise(), range(runs), stored=stored)

    unchanged = rates(trials.UNCHANGED, 200)
    assert unchanged.failed < 0.01
    assert unchanged.passed > 0.95
    assert rates(trials.SLOWER, 60).failed >= 0.95
    assert rates(trials.LESS_ACCURATE, 60).failed >= 0.9
