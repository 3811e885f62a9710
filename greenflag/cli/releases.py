"""`greenflag releases`. It reads the registry, and has the fork's workflow do any writing."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import click
from rich.console import Console
from rich.table import Column, Table

from greenflag.cli.options import stack_options
from greenflag.clients.github import API_URL, GitHub, GitHubError
from greenflag.clients.registry_session import RegistryError
from greenflag.contract.plan import ACCEPT_NO_BASELINE, ACCEPT_SLOWDOWN, NIGHTLY, Plan
from greenflag.errors import UserError
from greenflag.names import slug
from greenflag.runtime.checks import report
from greenflag.runtime.releases import catalog
from greenflag.runtime.releases.index import SHORT
from greenflag.runtime.releases.ledger import REBUILD_DIGITS, Ledger
from greenflag.runtime.steps.credentials import own_registry
from greenflag.runtime.steps.decisions import COMMIT, resolve_checks
from greenflag.settings.base import suggest
from greenflag.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
reason_option = click.option("--reason", required=True, help="Why. It is recorded and announced.")


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Look up, withdraw or clear verified images. With no command, list them.

    Looking up uses your Docker login. Without the Pulumi project, give the address of the engine's
    images, less any tag, as ENGINE. Changes need GITHUB_TOKEN, with write access to the fork.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_)


@command.command("list")
@click.argument("engine", required=False)
@click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True)
@json_option
@stack_options
def list_(
    engine: str | None, limit: int, as_json: bool, stack: str | None, config_file: Path | None
) -> None:
    """List the newest releases of one engine, or of each."""
    if engine:
        addresses = [_address(engine, stack, config_file)]
    else:
        addresses = [plan.image("releases") for plan in _plans(stack, config_file).values()]
    found = {}
    for address in addresses:
        with _ledger(address) as ledger:
            found[address] = catalog.recent(ledger, limit)
    if as_json:
        summaries = [each.summary() for listings in found.values() for each in listings]
        click.echo(json.dumps(summaries, indent=2))
        return
    console = Console(markup=False, emoji=False, highlight=False)
    for address, listings in found.items():
        console.print(address if listings else f"{address} has no releases yet.", soft_wrap=True)
        if listings:
            console.print(_table(listings))


@command.command()
@click.argument("engine")
@click.option("--model", help="The release must have passed with this model.")
@json_option
@stack_options
def latest(
    engine: str, model: str | None, as_json: bool, stack: str | None, config_file: Path | None
) -> None:
    """Print the latest good release, ready for `docker pull`."""
    with _ledger(_address(engine, stack, config_file)) as ledger:
        found = catalog.latest_good(ledger, model)
    click.echo(json.dumps(found.summary(), indent=2) if as_json else found.image)


@command.command()
@click.argument("engine")
@click.argument("tag")
@reason_option
@stack_options
def withdraw(
    engine: str, tag: str, reason: str, stack: str | None, config_file: Path | None
) -> None:
    """Withdraw a release, with an announcement. Later ones are held until one is cleared."""
    _decide_on_tag(_plan(engine, stack, config_file), "withdraw", tag, reason)


@command.command()
@click.argument("engine")
@click.argument("tag")
@reason_option
@stack_options
def clear(engine: str, tag: str, reason: str, stack: str | None, config_file: Path | None) -> None:
    """Say that a held release has the fix. It and those after it are good again."""
    _decide_on_tag(_plan(engine, stack, config_file), "clear", tag, reason)


@command.command()
@click.argument("engine")
@click.argument("what", type=click.Choice(["slowdown", "no-baseline"]))
@reason_option
@click.option("--commit", help="Required: the branch's head, or for a nightly check the release's.")
@click.option("--check", "checks", multiple=True, help="Needed if the engine has several.")
@click.option("--branch", help="By default the release branch.")
@stack_options
def accept(
    engine: str,
    what: str,
    reason: str,
    commit: str | None,
    checks: tuple[str, ...],
    branch: str | None,
    stack: str | None,
    config_file: Path | None,
) -> None:
    """Check a commit again, accepting a slowdown in a check, or that no baseline can run it."""
    plan = _plan(engine, stack, config_file)
    if commit is None:
        options = {"reason": reason, "branch": branch, "stack": stack, "config-file": config_file}
        given = [f"--{name}={value}" for name, value in options.items() if value]
        words = [engine, what, *_missing_options(plan, checks, branch), *given]
        raise click.UsageError(
            "An acceptance needs --commit, and applies only to the checks that it names. Confirm "
            "the commit, leave out any check that this is not for, and run:\n"
            f"  greenflag releases accept {shlex.join(words)}"
        )
    if not COMMIT.fullmatch(commit.lower()):
        raise click.BadParameter("give 7 to 40 hex digits.", param_hint="--commit")
    names = resolve_checks(plan, list(checks))
    action = ACCEPT_SLOWDOWN if what == "slowdown" else ACCEPT_NO_BASELINE
    if nightly := [name for name in names if name not in plan.push_checks]:
        if nightly != names or branch not in (None, plan.release_branch):
            raise UserError(
                f"Check {nightly[0]} is nightly, and runs on a release. "
                "Accept it with no --branch, and apart from the checks on push."
            )
        action += NIGHTLY
    inputs = {"action": action, "commit": commit, "check": ",".join(names), "reason": reason}
    _dispatch(plan, branch or plan.release_branch, **inputs)


def _missing_options(plan: Plan, checks: tuple[str, ...], branch: str | None) -> list[str]:
    """The branch's head and the checks on push. `SHA` stands for a commit that is not known."""
    names = checks or [name for name, each in plan.push_checks.items() if not each.settings.command]
    commit = "SHA"
    if set(names) <= plan.push_checks.keys():
        ref = f"refs/heads/{branch or plan.release_branch}"
        with suppress(UserError, GitHubError):
            (head,) = _github().get(f"/repos/{plan.repository}/commits", sha=ref, per_page=1)
            commit = head["sha"][:SHORT]
    return [f"--commit={commit}", *(f"--check={name}" for name in names)]


def _decide_on_tag(plan: Plan, action: str, tag: str, reason: str) -> None:
    if not re.fullmatch(rf"{plan.stack}-[0-9a-f]{{{SHORT}}}(-[0-9a-f]{{{REBUILD_DIGITS}}})?", tag):
        raise UserError(
            f"{tag!r} is no tag of stack {plan.stack}. `greenflag releases` lists them."
        )
    _dispatch(plan, plan.release_branch, action=action, tag=tag, reason=reason)


def _plans(stack: str | None, config_file: Path | None) -> dict[str, Plan]:
    """The plan of each engine of the stack."""
    if not find_spec("greenflag.cli.stack"):
        raise click.UsageError(
            "The runner image cannot read a Pulumi project. Here only `list` and `latest` work, "
            "with the address of the engine's images as ENGINE."
        )
    from greenflag.cli.stack import settings_of
    from greenflag.stack.workflows.planning import plan_of

    settings = settings_of(stack, config_file)
    return {name: plan_of(settings, name) for name in settings.engines}


def _plan(engine: str, stack: str | None, config_file: Path | None) -> Plan:
    plans = _plans(stack, config_file)
    if slug(engine) not in plans:
        raise UserError(f"There is no engine {engine!r}. {suggest(engine, plans)}")
    return plans[slug(engine)]


def _address(engine: str, stack: str | None, config_file: Path | None) -> str:
    return engine if "/" in engine else _plan(engine, stack, config_file).image("releases")


@contextmanager
def _ledger(address: str) -> Iterator[Ledger]:
    host = address.partition("/")[0]
    try:
        yield Ledger(own_registry(host), address)
    except RegistryError as error:
        if error.status not in (401, 403):
            raise
        login = "gcloud auth configure-docker" if host.endswith(".pkg.dev") else "docker login"
        raise UserError(f"{error}\nSign in with `{login} {host}`.") from error


def _table(listings: list[catalog.Listing]) -> Table:
    table = Table(Column("Tag", no_wrap=True), "Released", "Commit", "Checks", box=None)
    for each in listings:
        release = each.release
        cells = (
            release.tag,
            f"{release.written:%Y-%m-%d %H:%M}",
            release.subject,
            "\n".join(_notes(each)),
        )
        table.add_row(*map(printable, cells), style=None if each.status == "good" else "red")
    return table


def _notes(listing: catalog.Listing) -> list[str]:
    if withdrawal := listing.withdrawal:
        return [f"WITHDRAWN by {withdrawal.decision.by}: {withdrawal.decision.reason}"]
    notes = [f"HELD after {hold.tag}" for hold in listing.holds]
    if listing.status == "dropped":
        notes.append("DROPPED from the branch")
    return notes + [report.headline(checked.verdict) for checked in listing.checks.values()]


def _github() -> GitHub:
    token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
    if not token:
        raise UserError(
            "This starts a workflow run. Set GITHUB_TOKEN, such as to $(gh auth token)."
        )
    return GitHub(token, os.environ.get("GITHUB_API_URL", API_URL))


def _dispatch(plan: Plan, branch: str, **inputs: str) -> None:
    """Only the release branch's workflow can sign in as the identity that writes releases."""
    workflow = f"/repos/{plan.repository}/actions/workflows/{Path(plan.workflow_path).name}"
    body = {"ref": branch, "inputs": inputs, "return_run_details": True}
    try:
        run = _github().request("POST", f"{workflow}/dispatches", json=body).json()
    except GitHubError as error:
        if error.status not in (401, 403, 404, 422):
            raise
        raise UserError(
            f"{error}\nThe token needs write access to Actions in {plan.repository}, and "
            f"{plan.workflow_path} must be on its default branch and on {branch}. "
            "If that branch's copy is older than the stack's, merge the newer one into it."
        ) from error
    click.echo(
        f"Started in stack {plan.stack}. It takes effect when this run has passed: "
        + run["html_url"]
    )
