"""The workflow's own shell steps, with the real `gh`, against a local fake GitHub."""

import os
import subprocess

import pytest
import yaml

from tests.support.stack_ci import ci_workflow

ISSUES = "/repos/acme/gpu-infra/issues"
BOT = {"login": "github-actions[bot]"}
REPORT = '## ✅ `$(touch pwned)` "naïve" @body.md\n' * 1200


@pytest.fixture(scope="module")
def jobs():
    return yaml.safe_load(ci_workflow())["jobs"]


@pytest.fixture
def post(jobs, tmp_path, httpserver, program):
    """Hands a report from one job to the next, as the runner does. Returns what was written."""
    program("gh")
    base = {
        "HOME": str(tmp_path),
        "PATH": os.environ["PATH"],
        "GH_NO_UPDATE_NOTIFIER": "1",
        "GH_TELEMETRY": "false",
        "GITHUB_API_URL": httpserver.url_for("").rstrip("/"),
        "GITHUB_OUTPUT": "output",
        "GITHUB_REPOSITORY": "acme/gpu-infra",
        "GITHUB_STEP_SUMMARY": "summary",
        "RUNNER_TEMP": ".",
    }

    def bash(step, env):
        subprocess.run(["bash", "-ec", step["run"]], cwd=tmp_path, env=base | env, check=True)

    def run(name, report, **env):
        (tmp_path / "report.md").write_text(report, "utf-8")
        (tmp_path / "output").touch()
        bash(jobs[jobs[name]["needs"][0]]["steps"][-1], {})
        output = (tmp_path / "output").read_text().strip().removeprefix("report=")
        (step,) = jobs[name]["steps"]
        bash(step, step["env"] | {"GH_TOKEN": "made-up", "NUMBER": "7", "REPORT": output} | env)
        httpserver.check_assertions()
        return [request.json for request, _ in httpserver.log if request.method != "GET"]

    return run


def listing(httpserver, path, *pages):
    for number, page in reversed(list(enumerate(pages))):
        more = f'<{httpserver.url_for(path)}?page={number + 1}>; rel="next"'
        headers = {"Link": more} if number + 1 < len(pages) else {}
        query = {"page": str(number)} if number else None
        request = httpserver.expect_request(path, "GET", query_string=query)
        request.respond_with_json(page, headers=headers)


def test_the_first_report_becomes_a_comment_and_others_comments_are_left_alone(httpserver, post):
    others = [
        {"id": 1, "user": {"login": "mallory"}, "body": "<!-- greenflag preview prod -->"},
        {"id": 2, "user": BOT, "body": "<!-- greenflag preview prod-2 -->"},
    ]
    listing(httpserver, f"{ISSUES}/7/comments", others)
    httpserver.expect_request(f"{ISSUES}/7/comments", "POST").respond_with_json({}, 201)
    (comment,) = post("comment", REPORT)
    assert comment["body"].startswith(f"<!-- greenflag preview prod -->\n{REPORT}")


def test_a_job_that_made_no_report_still_updates_the_comment(httpserver, post):
    own_post = {"id": 4_000_000_009, "user": BOT, "body": "<!-- greenflag preview prod -->\nold"}
    listing(httpserver, f"{ISSUES}/7/comments", [], [own_post])
    httpserver.expect_request(f"{ISSUES}/comments/4000000009", "PATCH").respond_with_json({})
    (comment,) = post("comment", "")
    assert "❌ the preview job ended before it had a report" in comment["body"]


@pytest.mark.parametrize(
    ("is_open", "result", "written"),
    [
        (False, "success", []),
        (False, "failure", [{"title", "body"}]),
        (True, "failure", [{"body"}]),
        (True, "success", [{"state"}]),
    ],
)
def test_one_issue_is_open_while_there_is_something_to_do(
    httpserver, post, is_open, result, written
):
    own_post = {"number": 3, "user": BOT, "body": "<!-- greenflag drift prod -->\nold"}
    listing(httpserver, ISSUES, [{"number": 1, "user": BOT, "body": None}, *[own_post] * is_open])
    path, method = (f"{ISSUES}/3", "PATCH") if is_open else (ISSUES, "POST")
    httpserver.expect_request(path, method).respond_with_json({})
    assert [set(body) for body in post("issue", "Drift", RESULT=result)] == written
