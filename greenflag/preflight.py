"""What on GitHub would stop a stack from working, or make it unsafe, judged before any change.

The program and `greenflag doctor` read GitHub in different ways, so each passes its own reader.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from urllib.parse import quote

from greenflag.services.github import GitHubError
from greenflag.settings.problems import Problem, key_of
from greenflag.settings.stack import Settings

Reader = Callable[[str], Any]
"""GETs a path such as `repos/acme/fork`. Gives None for a 404, and raises GitHubError otherwise."""

NOTICE = timedelta(days=14)
RUNNER_KEY = "greenflag:runnerVersion"


@dataclass
class Findings:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    repository_ids: dict[str, int] = field(default_factory=dict)
    """By engine."""


def inspect(settings: Settings, read: Reader) -> Findings:
    found, read = runner_version(settings, read), cache(read)
    for name, engine in sorted(settings.engines.items()):
        path = f"repos/{settings.owner}/{settings.repository_name(engine.repository)}"
        try:
            problems = list(repository_problems(read, path, engine.release_branch))
            if repository := read(path):
                found.repository_ids[name] = repository["id"]
                problems += _delivery_problems(settings, name, read, path)
        except GitHubError as error:
            remedy = "Set GITHUB_TOKEN, or github:appAuth, to a credential that administers it."
            problems = [("repository", f"cannot be read: {error}. {remedy}")]
        keys = {"branch": "releaseBranch"}
        found.problems += [
            Problem(key_of(("engines", name, keys.get(key, key))), text) for key, text in problems
        ]
    return found


def repository_problems(read: Reader, path: str, branch: str) -> Iterator[tuple[str, str]]:
    """Why the repository cannot be trusted with credentials. Keys are `repository` and `branch`."""
    name, repository = path.removeprefix("repos/"), read(path)
    if repository is None:
        yield (
            "repository",
            f"{name} does not exist, or the GitHub credential cannot see it. "
            "Correct the name, or give the credential access.",
        )
        return
    if repository["full_name"].lower() != name.lower():
        yield "repository", f"{name} has moved to {repository['full_name']}. Use that name."
    if repository["owner"]["type"] != "Organization":
        yield "repository", f"{name} is a user's, and runner groups need an organisation. Move it."
    if repository["archived"]:
        yield "repository", f"{name} is archived, so nothing can be committed. Unarchive it."
    if not repository["private"]:
        yield (
            "repository",
            f"{name} is public, so anyone's pull request could run as root on your nodes. Push it "
            "to a new private repository: GitHub cannot make a fork of a public one private.",
        )
    elif _runs_forks(read, path):
        yield (
            "repository",
            f"{name} runs workflows from fork pull requests, so anyone who can read it could run "
            "as root on your nodes. Turn that off under Settings, Actions, General.",
        )
    if read(branch_path(path, branch)) is None:
        yield (
            "branch",
            f"{name} has no branch {branch}. Push it, or name another, such as its default, "
            f"{repository['default_branch']}.",
        )


def branch_path(path: str, branch: str) -> str:
    return f"{path}/branches/{quote(branch)}"


def runner_version(settings: Settings, read: Reader) -> Findings:
    """A retired version is a problem. One that is about to be, or cannot be judged, a warning."""
    version = settings.runner_version
    try:
        reply = read(f"orgs/{settings.owner}/actions/runners/deprecations/{version}")
    except GitHubError as error:
        reply, cause = None, str(error)
    else:
        cause = "GitHub does not list it"
    if reply is None:
        message = f"may be retired, and jobs would then queue in silence: {cause}."
        return Findings(warnings=[Problem(RUNNER_KEY, f"{version} {message}")])

    # Every job registers a new runner, so the earlier of the two dates is the end.
    dates = (reply.get(f"{stage}_deprecates_at") for stage in ("registration", "runtime"))
    end = min((datetime.fromisoformat(date) for date in dates if date), default=None)
    now = datetime.now(UTC)
    if end is None or end > now + NOTICE:
        return Findings()
    remedy = f"Run: pulumi config set {RUNNER_KEY} {_newest_runner(read)}"
    if end > now:
        message = f"GitHub retires {version} on {end:%Y-%m-%d}. {remedy}"
        return Findings(warnings=[Problem(RUNNER_KEY, message)])
    message = f"GitHub retired {version} on {end:%Y-%m-%d}, and sends it no jobs. {remedy}"
    return Findings(problems=[Problem(RUNNER_KEY, message)])


def _delivery_problems(
    settings: Settings, name: str, read: Reader, path: str
) -> Iterator[tuple[str, str]]:
    engine, default = settings.engines[name], read(path)["default_branch"]
    branch = read(branch_path(path, engine.release_branch))
    # `protected` covers rulesets too.
    if branch and branch["protected"] and engine.delivery == "commit":
        yield (
            "delivery",
            f"{engine.release_branch} is protected, so the workflow cannot be committed to it. "
            "Set delivery to pull-request.",
        )
    if engine.release_branch != default and any(check.nightly for check in engine.checks):
        yield (
            "branch",
            f"is not the default branch, {default}, and GitHub runs schedules only from that one. "
            f"Make {engine.release_branch} the default, or remove the nightly checks.",
        )


def _runs_forks(read: Reader, path: str) -> bool:
    """It is off by default, and only a credential that administers the repository can see it."""
    policy = _optional(read, f"{path}/actions/permissions/fork-pr-workflows-private-repos")
    return bool(policy and policy["run_workflows_from_fork_pull_requests"])


def _newest_runner(read: Reader) -> str:
    release = _optional(read, "repos/actions/runner/releases/latest")
    return str(release["tag_name"]).removeprefix("v") if release else "NEWEST_VERSION"


def _optional(read: Reader, path: str) -> Any:
    try:
        return read(path)
    except GitHubError:
        return None
