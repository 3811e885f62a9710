import os
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from greenflag.cli.stack import config_of, stack_options
from greenflag.pulumi_cli.project import Project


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
    no account, reads no credential, and leaves your state and stack files alone.
    """
    # Imported here so that --help does not wait for Pulumi's SDK.
    from greenflag.rehearsal import output
    from greenflag.rehearsal.report import report
    from greenflag.rehearsal.run import prepare, rehearse, stage
    from greenflag.rehearsal.world import World

    project = Project.around(Path.cwd())
    name, config = config_of(project, stack, config_file)
    out = out or project.root / ".greenflag/rehearsals" / name
    output.clear(out)
    inputs = prepare(config, name)

    click.echo(f"Rehearsing stack {name}")
    with TemporaryDirectory(prefix="greenflag-") as folder:
        staged = stage(project.root, name, Path(folder), inputs, World())
        rehearsal = rehearse(staged, inputs, lambda phase: click.echo(f"  {phase}"))
    written = map(os.path.relpath, output.write(rehearsal.state, out))
    click.echo(f"\n{report(rehearsal, written)}")
