import base64
from datetime import UTC, datetime, timedelta

import pytest

from greenflag.clients.github import GitHubError
from greenflag.stack.validation.preflight import inspect
from greenflag.stack.workflows.engine import engine_workflow
from tests.support.stack_ci import CI
from tests.support.stacks import stack_config, stack_settings

FORK = "repos/acme/vllm-private"
MAIN = f"{FORK}/branches/main"
FORK_RUNS = f"{FORK}/actions/permissions/fork-pr-workflows-private-repos"
VERSION = "orgs/acme/actions/runners/deprecations/2.339.1"
FORBIDDEN = GitHubError("403 Resource not accessible by integration", 403)


def repository(name="vllm-private", **changes):
    owner = {"type": "Organization"}
    plain = {"id": len(name), "full_name": f"Acme/{name}", "owner": owner, "private": True}
    return {**plain, "archived": False, "default_branch": "main", **changes}


def branch(**changes):
    return {"name": "main", "protected": False, **changes}


def ending(**days):
    dates = {key: datetime.now(UTC) + timedelta(days=value) for key, value in days.items()}
    return {f"{key}_deprecates_at": f"{date:%Y-%m-%dT%H:%M:%SZ}" for key, date in dates.items()}


def findings(answers, **overrides):
    def read(path):
        if isinstance(answers.get(path), Exception):
            raise answers[path]
        if path in answers:
            return answers[path]
        match path.split("/")[2:]:
            case [name]:
                return repository(name)
            case [_, "branches", "main"]:
                return branch()
            case ["actions", "runners", "deprecations", _]:
                return {"registration_deprecates_at": None, "runtime_deprecates_at": None}
            case ["runner", "releases", "latest"]:
                return {"tag_name": "v2.400.0"}

    return inspect(stack_settings(runnerVersion="2.339.1", **overrides), read)


@pytest.fixture(autouse=True)
def no_ambient_owner(monkeypatch):
    for name in ("GITHUB_OWNER", "GITHUB_ORGANIZATION"):
        monkeypatch.delenv(name, raising=False)


def test_valid_repositories_give_their_ids():
    found = findings(
        {FORK_RUNS: FORBIDDEN, VERSION: ending(runtime=30)}, ci=CI | {"repository": "infra"}
    )
    assert (found.problems, found.warnings) == ([], [])
    assert found.repository_ids == {"sglang": 14, "tensorrt-llm": 20, "vllm": 12}
    assert found.ci_repository_id == 5


@pytest.mark.parametrize(
    ("answers", "key", "says"),
    [
        ({FORK: None}, "repository", "does not exist"),
        ({FORK: FORBIDDEN}, "repository", "cannot be read: 403"),
        ({FORK: repository(private=False)}, "repository", "is public"),
        ({FORK: repository(archived=True)}, "repository", "is archived"),
        ({FORK: repository(full_name="acme/new")}, "repository", "has moved to acme/new"),
        ({FORK: repository(owner={"type": "User"})}, "repository", "need an organisation"),
        ({FORK_RUNS: {"run_workflows_from_fork_pull_requests": True}}, "repository", "fork pull"),
        ({MAIN: None}, "releaseBranch", "not a branch"),
        ({MAIN: branch(name="trunk")}, "releaseBranch", "is now called trunk"),
        ({MAIN: branch(protected=True)}, "delivery", "to pull-request"),
        ({FORK: repository(default_branch="upstream")}, "releaseBranch", "nightly runs"),
    ],
)
def test_an_unusable_repository_is_named_with_its_key(answers, key, says):
    (problem,) = findings(answers).problems
    assert problem.key == f"greenflag:engines.vllm.{key}"
    assert says in problem.message


def test_a_protected_branch_takes_a_pull_request():
    engines = stack_config()["greenflag:engines"]
    engines["vllm"]["delivery"] = "pull-request"
    assert findings({MAIN: branch(protected=True)}, engines=engines).problems == []


@pytest.mark.parametrize("days", [{"runtime": -1}, {"registration": -1, "runtime": 20}])
def test_a_retired_runner_version_is_refused_with_the_newest_one(days):
    (problem,) = findings({VERSION: ending(**days)}).problems
    assert "Run: pulumi config set greenflag:runnerVersion 2.400.0" in problem.message


@pytest.mark.parametrize(
    ("answer", "says"),
    [(ending(runtime=3), "GitHub retires"), (None, "does not list it"), (FORBIDDEN, "403")],
)
def test_a_runner_version_that_ends_soon_or_cannot_be_looked_up_is_a_warning(answer, says):
    found = findings({VERSION: answer})
    assert found.problems == []
    assert says in found.warnings[0].message


def test_every_problem_is_found_at_once(monkeypatch):
    monkeypatch.setenv("GITHUB_OWNER", "other")
    answers = {VERSION: ending(runtime=-1), FORK: None, "repos/acme/infra": None}
    assert [
        problem.key for problem in findings(answers, ci=CI | {"repository": "infra"}).problems
    ] == [
        "greenflag:runnerVersion",
        "greenflag:engines.vllm.repository",
        "greenflag:ci.repository",
        "github:owner",
    ]


def one_engine(stack, runner, engine="vllm"):
    checks = [{"runner": runner, "model": "Qwen/Qwen3-8B"}]
    return {
        "name": stack,
        "runners": {runner: {"pool": "b200", "gpus": 1, "max": 1}},
        "engines": {engine: {"repository": "vllm-private", "preset": "vllm", "checks": checks}},
        "releases": None,
    }


def committed_by(other):
    """GitHub's answers for a fork that holds the workflow of the stack `other`."""
    settings = stack_settings(**other)
    (engine,) = settings.engines
    path, text = settings.names.workflow_path(engine), engine_workflow(settings, engine).render()
    entry = {"type": "file", "name": path.rpartition("/")[2], "path": path}
    return {
        f"{FORK}/contents/.github/workflows?ref=main": [entry],
        f"{FORK}/contents/{path}?ref=main": {"content": base64.encodebytes(text.encode()).decode()},
    }


@pytest.mark.parametrize(
    ("own", "other", "says"),
    [
        (
            ("prod", "eu-b200"),
            ("prod-eu", "b200"),
            "stack prod-eu, which also runs jobs on gf-prod-eu-b200,",
        ),
        (
            ("prod-eu", "b200"),
            ("prod", "eu-b200"),
            "stack prod, which also runs jobs on gf-prod-eu-b200,",
        ),
        (("prod", "a", "eu-vllm"), ("prod-eu", "b"), "would be replaced"),
    ],
)
def test_a_name_that_another_stack_uses_in_the_fork_is_refused(own, other, says):
    (problem,) = findings(committed_by(one_engine(*other)), **one_engine(*own)).problems
    assert says in problem.message


@pytest.mark.parametrize("other", ["prod", "prod-eu", "dev"])
def test_stacks_share_a_fork_if_their_labels_differ(other):
    answers = committed_by(one_engine(other, "b200"))
    assert findings(answers, **one_engine("prod", "b200")).problems == []
