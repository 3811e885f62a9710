import json

import pytest
from click.testing import CliRunner

from greenflag.cli import main
from greenflag.contract.variables import NEEDS, PLAN
from greenflag.errors import UserError
from greenflag.runtime.steps.context import MAX_SUMMARY_BYTES, JobContext, NeededJob
from greenflag.stack.workflows.engine import engine_workflow
from lab.fork import Fork, sample_engine
from tests.support.builds import CHECKS, engine_plan
from tests.support.stacks import stack_settings


@pytest.fixture
def plan():
    return engine_plan(sample_engine("base", CHECKS))


def test_by_hand_the_commit_and_branch_are_the_checkouts(plan, tmp_path):
    fork = Fork(tmp_path)
    job = JobContext(plan, {}, fork.path)
    assert (job.commit, job.on_release_branch) == (fork.git("rev-parse", "HEAD"), True)
    fork.git("switch", "--detach")
    assert not JobContext(plan, {}, fork.path).on_release_branch


def test_outside_a_checkout_a_step_says_where_to_run_it(plan, tmp_path):
    with pytest.raises(UserError, match="in a checkout of the fork"):
        JobContext(plan, {}, tmp_path).git("rev-parse", "HEAD")


@pytest.mark.parametrize("ref", ["refs/heads/Main", "refs/tags/main", "refs/heads/x/main"])
def test_only_the_release_branch_itself_counts_as_it(plan, ref):
    assert not JobContext(plan, {"GITHUB_REF": ref}).on_release_branch


@pytest.mark.parametrize(("rebuild", "result"), [("skipped", "failure"), ("success", "success")])
def test_a_rebuild_that_ran_counts_as_the_build(plan, rebuild, result):
    needs = {"build": {"result": "failure"}, "rebuild": {"result": rebuild, "outputs": {}}}
    assert JobContext(plan, {NEEDS: json.dumps(needs)}).needs == {"build": NeededJob(result, {})}


def test_an_output_cannot_start_another(plan, tmp_path):
    job = JobContext(plan, {"GITHUB_OUTPUT": str(tmp_path / "output")})
    job.output(names=["a\nb"])
    with pytest.raises(ValueError, match="line break"):
        job.output(tag="x\noutcome=pass")
    assert (tmp_path / "output").read_text() == 'names=["a\\nb"]\n'


def test_a_long_summary_is_cut_to_what_github_shows(plan, tmp_path):
    JobContext(plan, {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}).summarize(
        "€" * MAX_SUMMARY_BYTES
    )
    assert (tmp_path / "summary").read_text().strip() == "€" * (MAX_SUMMARY_BYTES // 3)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("greenflag.yml", None, "no docker/Dockerfile"),
        ("other.yml", "on: push", "not a workflow that greenflag wrote"),
        ("plan.json", '{"stack": "prod"}', "The plan cannot be read (engine: Field required)"),
    ],
)
def test_by_hand_the_plan_comes_from_the_workflow_file(name, text, says, tmp_path, monkeypatch):
    monkeypatch.chdir(Fork(tmp_path).path)
    (tmp_path / name).write_text(text or engine_workflow(stack_settings(), "sglang").render())
    env = {PLAN: None, "GITHUB_EVENT_NAME": None, "GITHUB_OUTPUT": None}
    result = CliRunner().invoke(main, ["step", "build", "--plan", name], env=env)
    assert result.exit_code == 1
    assert says in result.output
