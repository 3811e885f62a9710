"""The `greenflag init` command."""

import shlex
from importlib.metadata import distribution
from pathlib import Path

import click

from greenflag.commands.init.project import requirement_for, write_project


@click.command("init")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def command(folder: Path) -> None:
    """Write a new Pulumi project in FOLDER: settings, policy pack and program."""
    source = requirement_for(distribution("greenflag"))
    for name in write_project(folder, source):
        click.echo(f"wrote {folder / name}")
    if "://" not in source or "file://" in source:
        click.echo(
            f"\nrequirements.txt asks for `{source}`. Before others or CI use this project, point"
            " it at a git URL that they can reach."
        )
    enter = "" if folder == Path() else f"  cd {shlex.quote(str(folder))}\n"
    click.echo(
        f"\nNext:\n{enter}  greenflag rehearse --stack prod\n"
        "Then put your own project, organisation, App and forks in Pulumi.prod.yaml."
    )
