"""The typed output in which a step reports its timings and its verdict."""

from contextlib import suppress

import pytest

from greenflag.errors import UserError
from greenflag.runtime.steps.context import NeededJob
from greenflag.runtime.steps.step_result import Timings
from tests.support.releases import make_job, make_plan, outputs


def test_a_steps_result_reaches_a_later_job_even_if_the_step_fails(tmp_path):
    job, digest = make_job(tmp_path, make_plan()), f"sha256:{'a' * 64}"
    with suppress(UserError), job.reporting("check") as result, result.timings.phase("pull"):
        result.verdict = digest
        raise UserError
    (read,) = NeededJob("failure", outputs(job)).step_results
    assert (read.verdict, list(read.timings.phases)) == (digest, ["pull"])
    assert read.timings.ended >= read.timings.started


@pytest.mark.parametrize("text", ["{", "[]", '{"verdict": "a-tag"}', '{"timings": 1}'])
def test_a_result_that_cannot_be_read_is_refused(text):
    with pytest.raises(UserError, match="output cannot be read"):
        _ = NeededJob("success", {"result": text}).step_results


def test_time_in_an_inner_phase_is_counted_once(monkeypatch):
    clock = iter([0, 10, 13, 20, 24, 100])
    monkeypatch.setattr("greenflag.runtime.steps.step_result.monotonic", lambda: next(clock))
    timings = Timings()
    with timings.phase("checks"):
        for _ in range(2):
            with timings.phase("start"):
                pass
    assert timings.phases == {"start": 7, "checks": 93}
