import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bench.verdicts.simulation import Image, Noise, SimulatedJob
from greenflag.contract.check_spec import CheckSpec
from greenflag.runtime.checks import report
from greenflag.runtime.checks.measurement import Conditions
from greenflag.runtime.checks.verdict import Decision, Finding, Subject, Verdict, WrongOutput

B200 = Conditions(model="Qwen/Qwen3-8B", gpu="NVIDIA B200", driver="580.65")
STORED = Path(__file__).with_name("verdict-1.json")


def verdict_of(commit, baseline=Image("sha256:old"), *, real_gpu=True):  # noqa: B008
    job = SimulatedJob(np.random.default_rng(0), Noise())
    verdict = job.verdict(CheckSpec(runner="gpu"), Image("sha256:new"), baseline)
    subject = Subject(conditions=B200, digest="sha256:new", commit=commit, real_gpu=real_gpu)
    return verdict.model_copy(update={"subject": subject})


def failing_with(text):
    return Verdict(
        subject=Subject(conditions=Conditions(model=text)),
        findings=[Finding(name="Garbage", outcome="fail", detail=f"x{text}\n{text}")],
        accepted=Decision(reason=f"x{text}", by=text),
        wrong_outputs=[WrongOutput(gate="Garbage", prompt=text, expected=text, output=text)],
    )


def test_each_report_names_what_was_checked_each_change_and_the_trend(capsys):
    verdict, history = verdict_of("c3c3c3"), [verdict_of("a1a1a1", None), verdict_of("b2b2b2")]
    report.show(verdict, history)
    for text in (report.markdown(verdict, history), capsys.readouterr().out):
        for fact in ("sha256:new", "sha256:old", "c3c3c3", "Qwen3-8B", "B200", "580.65"):
            assert fact in text
        assert all(str(metric.changes[0]) in text for metric in verdict.metrics)
        assert text.index("a1a1a1") < text.index("b2b2b2") < text.index("this run")


def test_the_announcement_has_the_headline_figures_with_their_intervals():
    first, *figures = report.summary(verdict_of("c3"))
    assert first == "PASS: Qwen/Qwen3-8B verified on NVIDIA B200, driver 580.65"
    assert [line.partition(":")[0] for line in figures] == [
        "GSM8K",
        "TPOT at concurrency 1",
        "Throughput at concurrency 32",
    ]
    assert all(" to " in line for line in figures)


def test_a_run_without_a_real_gpu_never_says_verified():
    assert "verified" not in report.markdown(verdict_of("c3", real_gpu=False))


def test_only_a_run_without_a_baseline_says_so():
    assert report.headline(verdict_of("c3", None)).endswith("(no baseline)")
    assert "no baseline" not in report.markdown(verdict_of("c3"))


hostile = st.lists(
    st.sampled_from(
        ["```", "\n", "\r", "|", "\\", "<img src=x>", "[a](b)", "# ", "**a**", "`", " "]
    )
).map("".join)


@given(hostile)
def test_a_models_output_cannot_change_the_shape_of_the_markdown(text):
    def shape(text):
        blocks = MarkdownIt().enable("table").parse(report.markdown(failing_with(f"x{text}")))
        spans = {span.type for block in blocks for span in block.children or ()}
        return [block.type for block in blocks], spans

    assert shape(text) == shape("plain")


@pytest.mark.parametrize(
    "text", ["\x1b[2J", "a\n::add-mask::a", "a\r ::error::a", "##[error]a", "[/b]"]
)
def test_a_models_output_cannot_steer_the_terminal_or_the_runner(text, capsys):
    report.show(failing_with(text))
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert "##[" not in shown
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())


def test_a_verdict_stored_in_the_first_format_opens_whole():
    verdict = Verdict.model_validate_json(STORED.read_text())
    assert verdict.outcome == "pass"
    assert verdict.measurements[0].rounds[0][0].reply_tokens == 12
    assert verdict.measurements[0].logprobs[0][0].top
    assert json.loads(verdict.model_dump_json()) == json.loads(STORED.read_text())


def test_reading_a_verdict_imports_no_heavy_library():
    code = "import sys, greenflag.runtime.checks.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "scipy", "aiohttp", "rich"} & set(loaded)
