"""The benchmark's arithmetic and its verdict. Nothing here is timed."""

import json

import pytest
from click.testing import CliRunner

from bench import __main__ as bench
from bench import targets
from bench.pipeline.pushes import COLD, GREENFLAG, KERNEL, LARGE, PLAIN, PYTHON, SMALL, TUNED

SECONDS = {
    (GREENFLAG, PYTHON, LARGE): 10,
    (GREENFLAG, KERNEL, LARGE): 20,
    (GREENFLAG, COLD, LARGE): 100,
    (GREENFLAG, PYTHON, SMALL): 9,
    (TUNED, PYTHON, LARGE): 80,
    (TUNED, KERNEL, LARGE): 100,
    (TUNED, COLD, LARGE): 110,
    (PLAIN, COLD, LARGE): 150,
}


def run(monkeypatch, folder, seconds):
    fields = ("overhead", "build_job", "gpu_held", "release_job")
    pushes = [
        {"pipeline": pipeline, "change": change, "image_bytes": size, **dict.fromkeys(fields, each)}
        for (pipeline, change, size), each in seconds.items()
    ]
    monkeypatch.setitem(bench.PARTS, "pipeline", (lambda: pushes, targets.pipeline))
    result = CliRunner().invoke(bench.main, ["pipeline", f"--out={folder}"])
    return result, json.loads((folder / "pipeline.json").read_text())["figures"]


def test_figures_are_ratios_of_the_right_sides(monkeypatch, tmp_path):
    result, figures = run(monkeypatch, tmp_path, SECONDS)
    assert (result.exit_code, "MISSED" in result.output) == (0, False)
    assert [each["value"] for each in figures] == [8, 5, 1.1, 6, 10 / 9, 15, 7.5, 1.5]
    assert "kernel change: registry cache" in (tmp_path / "overhead.svg").read_text()


@pytest.mark.parametrize(
    ("push", "seconds", "missed"),
    [
        ((GREENFLAG, COLD, LARGE), 111, "cold"),
        ((GREENFLAG, PYTHON, SMALL), 8, "10x the image size"),
    ],
)
def test_a_missed_target_fails_the_run(monkeypatch, tmp_path, push, seconds, missed):
    result, figures = run(monkeypatch, tmp_path, SECONDS | {push: seconds})
    assert (result.exit_code, result.output.count("MISSED")) == (1, 1)
    (name,) = (each["name"] for each in figures if not each["met"])
    assert missed in name
