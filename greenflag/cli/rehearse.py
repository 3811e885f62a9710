"""The `greenflag rehearse` command."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from greenflag.cli.options import stack_options
from greenflag.cli.stack import NoStackSelected, config_of
from greenflag.clients.pulumi_cli.project import Project

UNNAMED_STACK = "prod"
"""The name under which a --config-file is rehearsed when no stack is given or selected."""


@click.command("rehearse")
@stack_options
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where state.json and repos/ go. By default .greenflag/rehearsals/STACK in the project.",
)
def command(stack: str | None, config_file: Path | None, out: Path | None) -> None:
    """Run a stack on the real Pulumi engine, with stand-ins for every provider.

    It previews with policies, runs `up`, and previews again, which must show no change. It needs
    no account, gives the program no credential, and leaves your state and stack files alone.

    The program may be a whole Pipeline, or use single components with no greenflag settings.
    """
    # Imported here so that --help does not wait for Pulumi's SDK.
    from greenflag.commands.rehearsal import output
    from greenflag.commands.rehearsal.report import report
    from greenflag.commands.rehearsal.run import prepare, rehearse, stage

    project = Project.around(Path.cwd())
    try:
        name, config = config_of(project, stack, config_file)
    except NoStackSelected:
        if not config_file:
            raise
        # The settings are given and no real stack is touched, so only a name is missing.
        name, config = config_of(project, UNNAMED_STACK, config_file)
    out = out or project.root / ".greenflag/rehearsals" / name
    inputs = prepare(config, name)

    source = f", with the settings in {config_file}" if config_file else ""
    click.echo(f"Rehearsing stack {name}{source}")
    with TemporaryDirectory(prefix="greenflag-") as folder:
        staged = stage(project.root, name, Path(folder), inputs)
        rehearsal = rehearse(staged, inputs, lambda phase: click.echo(f"  {phase}"))
    written = map(os.path.relpath, output.write(rehearsal.state, out))
    click.echo(f"\n{report(rehearsal, written)}")
