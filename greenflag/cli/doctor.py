"""`greenflag doctor`: prints the findings of an examination."""

import json
import sys
from pathlib import Path

import click
from rich.console import Console
from rich.text import Text

from greenflag.cli.options import stack_options
from greenflag.cli.stack import choose
from greenflag.clients.pulumi_cli.project import Project
from greenflag.commands.doctor.run import examine
from greenflag.text import printable

STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


@click.command("doctor")
@stack_options
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--read-only", is_flag=True, help="Try no write to greenflag:registry.")
def command(stack: str | None, config_file: Path | None, as_json: bool, read_only: bool) -> None:
    """Find what stands between a stack and a working pipeline, before `pulumi up` or after.

    It reads with your own credentials. Its only write is a small, untagged trial document in
    greenflag:registry, if the stack has one.
    """
    project = Project.around(Path.cwd())
    stack, file = choose(project, stack, config_file)
    console = Console(quiet=as_json, soft_wrap=True)
    findings = []
    for finding in examine(project, stack, file, read_only):
        findings.append(finding)
        level, subject, message = map(printable, finding)
        console.print(
            Text.assemble((f"{level:8}", STYLES[level]), (subject, "bold"), ": ", message)
        )
    problems = sum(finding.level == "problem" for finding in findings)
    console.print(f"\n{problems or 'No'} problem{'s' * (problems != 1)} found.")
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings], indent=2))
    sys.exit(1 if problems else 0)
