"""Builds the jobs that post a report to GitHub.

They install nothing and run none of the repository's code. So they still post when everything
before them is broken, and a pull request's code never runs with a token that can write.
"""

from greenflag.stack.workflows.model import Job, Permissions, Step, expression

RUNNER = "ubuntu-24.04"

PREPARE = """\
api="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues"
{
  echo "$MARKER"
  if [ -n "$REPORT" ]; then base64 --decode <<< "$REPORT"; else echo "$NO_REPORT"; fi
  echo
  echo "[Log]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID) for $COMMIT"
} > body.md
own_posts='.[] | select(.user.login == "github-actions[bot]")
  | select(.body // "" | startswith(env.MARKER))'
"""
COMMENT = """\
gh api --paginate "$api/$NUMBER/comments?per_page=100" --jq "$own_posts | .id" > found
if read -r id < found; then
  gh api --silent --method PATCH "$api/comments/$id" --field body=@body.md
else
  gh api --silent "$api/$NUMBER/comments" --field body=@body.md
fi
"""
ISSUE = """\
gh api --paginate "$api?state=open&per_page=100" --jq "$own_posts | .number" > found
if read -r number < found; then
  if [ "$RESULT" = success ]; then change=state=closed; else change=body=@body.md; fi
  gh api --silent --method PATCH "$api/$number" --field "$change"
elif [ "$RESULT" != success ]; then
  gh api --silent "$api" --raw-field "title=$TITLE" --field body=@body.md
fi
"""


def comment_job(stack: str, after: str) -> Job:
    """Returns the job that posts the report of job `after` in the stack's one comment."""
    env = {
        "NUMBER": expression("github.event.pull_request.number"),
        "COMMIT": expression("github.event.pull_request.head.sha"),
    }
    return _job("comment", stack, after, {"pull-requests": "write"}, COMMENT, env)


def issue_job(stack: str, after: str) -> Job:
    """Returns the job that keeps one issue open for the stack while job `after` fails."""
    env = {
        "RESULT": expression(f"needs.{after}.result"),
        "TITLE": f"Stack {stack} needs attention",
        "COMMIT": expression("github.sha"),
    }
    return _job("issue", stack, after, {"issues": "write"}, ISSUE, env)


def _job(
    name: str, stack: str, after: str, permissions: Permissions, script: str, env: dict[str, str]
) -> Job:
    shared = {
        "GH_TOKEN": expression("github.token"),
        "MARKER": f"<!-- greenflag {after} {stack} -->",
        "REPORT": expression(f"needs.{after}.outputs.report"),
        "NO_REPORT": f"## `{stack}`: ❌ the {after} job ended before it had a report",
    }
    return Job(
        name=f"{name} {stack}",
        needs=[after],
        if_=f"!cancelled() && needs.{after}.result != 'skipped'",
        runs_on=RUNNER,
        timeout_minutes=5,
        permissions=permissions,
        steps=[Step(name=f"Post the {name}", env=shared | env, run=PREPARE + script)],
    )
