"""The `greenflag drift` command."""

import sys
from pathlib import Path
from typing import Any

import click

from greenflag.cli.options import write_output
from greenflag.cli.preview import preview_options
from greenflag.cli.stack import select_stack
from greenflag.clients.pulumi_cli.project import Project
from greenflag.commands.preview.drift import drift_report
from greenflag.commands.preview.markdown import COMMENT_BYTES, code, show
from greenflag.commands.preview.preview import run_preview


@click.command("drift")
@preview_options
def command(stack: str | None, markdown: Path | None, **options: Any) -> None:
    """Compare a real stack with its program, and look for end dates that are near.

    It changes nothing, and exits with 1 only when there is something to do.
    """
    project = Project.around(Path.cwd())
    preview = run_preview(project, select_stack(project, stack), refresh=True, **options)
    all_clear = f"{code(preview.stack)} is as declared, and nothing is about to expire.\n"
    if markdown:
        write_output(markdown, drift_report(preview, COMMENT_BYTES) or all_clear)
    report = drift_report(preview)
    show(report or all_clear)
    sys.exit(1 if report else 0)
