import numpy as np
import pytest

from bench.verdicts.simulation import Image, Noise, SimulatedJob
from greenflag.contract.check_spec import CheckSpec


@pytest.mark.parametrize(
    ("speed", "workload"),
    [
        ({}, "8519905b5db2e385"),
        ({"roundSeconds": 2.0, "inputTokens": 256}, "8519905b5db2e385"),
        ({"roundSeconds": 3.0}, "6ba5076af0c223d3"),
    ],
)
def test_the_workload_hash_matches_that_of_measurements_from_the_first_release(speed, workload):
    check = CheckSpec(runner="gpu", only="speed", speed=speed)
    job = SimulatedJob(np.random.default_rng(0), Noise())
    (measurement,) = job.verdict(check, Image("new")).measurements
    assert measurement.workload == workload
