"""`greenflag releases`. It reads the registry, and has the fork's workflow do any writing."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from rich.console import Console
from rich.table import Column, Table

from greenflag.checks import report
from greenflag.cli.stack import settings_of, stack_options
from greenflag.errors import Refused
from greenflag.names import slug
from greenflag.releases import catalog
from greenflag.releases.ledger import Ledger
from greenflag.services.github import API_URL, GitHub, GitHubError
from greenflag.services.registry_session import RegistryError
from greenflag.settings.base import suggest
from greenflag.steps.credentials import own_registry
from greenflag.steps.plan import ACCEPT_NO_BASELINE, ACCEPT_SLOWDOWN, Plan
from greenflag.text import printable
from greenflag.workflows.planning import plan_of

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
reason_option = click.option("--reason", required=True, help="Why. It is recorded and announced.")


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Look up or withdraw verified images. With no command, list them.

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
    found = {}
    for name in [engine] if engine else settings_of(stack, config_file).engines:
        with _ledger(name, stack, config_file) as ledger:
            found[ledger.images.repository] = catalog.recent(ledger, limit)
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
    """Print the latest release that is not withdrawn, ready for `docker pull`."""
    with _ledger(engine, stack, config_file) as ledger:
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
    """Withdraw a release, with an announcement. It stops being the latest, and the baseline."""
    plan = _plan(engine, stack, config_file)
    if not re.fullmatch(rf"{plan.stack}-[0-9a-f]{{12}}", tag):
        raise Refused(f"{tag!r} is no tag of stack {plan.stack}. `greenflag releases` lists them.")
    _dispatch(plan, plan.release_branch, action="withdraw", tag=tag, reason=reason)


@command.command()
@click.argument("engine")
@click.argument("what", type=click.Choice(["slowdown", "no-baseline"]))
@reason_option
@click.option("--branch", help="By default the release branch.")
@stack_options
def accept(
    engine: str,
    what: str,
    reason: str,
    branch: str | None,
    stack: str | None,
    config_file: Path | None,
) -> None:
    """Check a branch's head again, accepting a slowdown, or that no baseline can run."""
    plan = _plan(engine, stack, config_file)
    action = ACCEPT_SLOWDOWN if what == "slowdown" else ACCEPT_NO_BASELINE
    _dispatch(plan, branch or plan.release_branch, action=action, reason=reason)


def _plan(engine: str, stack: str | None, config_file: Path | None) -> Plan:
    settings = settings_of(stack, config_file)
    if slug(engine) not in settings.engines:
        raise Refused(f"There is no engine {engine!r}. {suggest(engine, settings.engines)}")
    return plan_of(settings, slug(engine))


@contextmanager
def _ledger(engine: str, stack: str | None, config_file: Path | None) -> Iterator[Ledger]:
    address = engine if "/" in engine else _plan(engine, stack, config_file).image("releases")
    host = address.partition("/")[0]
    try:
        yield Ledger(own_registry(host), address)
    except RegistryError as error:
        if error.status not in (401, 403):
            raise
        login = "gcloud auth configure-docker" if host.endswith(".pkg.dev") else "docker login"
        raise Refused(f"{error}\nSign in with `{login} {host}`.") from error


def _table(listings: list[catalog.Listing]) -> Table:
    table = Table(Column("Tag", no_wrap=True), "Released", "Commit", "Checks", box=None)
    for each in listings:
        notes = [report.headline(checked.verdict) for checked in each.checks.values()]
        if each.withdrawal:
            notes = [
                f"WITHDRAWN by {each.withdrawal.decision.by}: {each.withdrawal.decision.reason}"
            ]
        release = each.release
        cells = (
            release.tag,
            f"{release.written:%Y-%m-%d %H:%M}",
            release.subject,
            "\n".join(notes),
        )
        table.add_row(*map(printable, cells), style="red" if each.withdrawal else None)
    return table


def _dispatch(plan: Plan, branch: str, **inputs: str) -> None:
    """Only the release branch's workflow can sign in as the identity that writes releases."""
    token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
    if not token:
        raise Refused("This starts a workflow run. Set GITHUB_TOKEN, such as to $(gh auth token).")
    github = GitHub(token, os.environ.get("GITHUB_API_URL", API_URL))
    workflow = f"/repos/{plan.repository}/actions/workflows/{Path(plan.workflow_path).name}"
    body = {"ref": branch, "inputs": inputs, "return_run_details": True}
    try:
        run = github.request("POST", f"{workflow}/dispatches", json=body).json()
    except GitHubError as error:
        if error.status not in (401, 403, 404, 422):
            raise
        raise Refused(
            f"{error}\nThe token needs write access to Actions in {plan.repository}, and "
            f"{plan.workflow_path} must be on its default branch and on {branch}."
        ) from error
    click.echo(f"Started. It takes effect when this run has passed: {run['html_url']}")
