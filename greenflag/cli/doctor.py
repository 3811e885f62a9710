import json
import sys
from pathlib import Path

import click
from rich.console import Console
from rich.text import Text

from greenflag.cli.stack import choose, stack_options
from greenflag.doctor.examination import examine
from greenflag.pulumi_cli.project import Project

STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


@click.command("doctor")
@stack_options
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def command(stack: str | None, config_file: Path | None, as_json: bool) -> None:
    """Find what stands between a stack and a working pipeline, before `pulumi up` or after.

    It reads with your own credentials, and changes nothing.
    """
    project = Project.around(Path.cwd())
    name, file = choose(project, stack, config_file)
    console = Console(quiet=as_json, soft_wrap=True)
    findings = []
    for finding in examine(project, stack or name, file):
        findings.append(finding)
        level, subject, message = finding
        console.print(
            Text.assemble((f"{level:8}", STYLES[level]), (subject, "bold"), ": ", message)
        )
    problems = sum(finding.level == "problem" for finding in findings)
    console.print(
        f"\n{problems or 'No'} problem{'s' * (problems != 1)} found. Nothing was changed."
    )
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings], indent=2))
    sys.exit(1 if problems else 0)
