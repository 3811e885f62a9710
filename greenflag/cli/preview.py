"""The `greenflag preview` command."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from greenflag.cli.options import OutputPath, stack_option, write_output
from greenflag.cli.stack import select_stack
from greenflag.clients.pulumi_cli.project import Project
from greenflag.commands.preview.markdown import COMMENT_BYTES, show
from greenflag.commands.preview.preview import run_preview
from greenflag.commands.preview.report import report

OPTIONS = (
    stack_option,
    click.option(
        "--policy-pack",
        "pack",
        type=click.Path(exists=True, file_okay=False, resolve_path=True),
        help="The pack's folder. By default policies/ in the project.",
    ),
    click.option(
        "--policy-pack-config",
        "pack_config",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True),
        help="The pack's configuration, as for `pulumi preview`.",
    ),
    click.option(
        "--markdown",
        type=OutputPath(),
        help="Also write the report to this file, cut to fit a GitHub comment.",
    ),
)


def preview_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `preview` and `drift` share."""
    for option in reversed(OPTIONS):
        function = option(function)
    return function


@click.command("preview")
@preview_options
def command(stack: str | None, markdown: Path | None, **options: Any) -> None:
    """Preview a real stack with policies, and report its GPUs, cost and risk.

    It uses your Pulumi backend and credentials, and changes nothing.
    """
    project = Project.around(Path.cwd())
    preview = run_preview(project, select_stack(project, stack), **options)
    if markdown:
        write_output(markdown, report(preview, COMMENT_BYTES))
    show(report(preview))
    sys.exit(0 if preview.result.ok else 1)
