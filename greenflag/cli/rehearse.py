from pathlib import Path
from tempfile import TemporaryDirectory

import click

from greenflag.pulumi_cli.project import Project, stack_of
from greenflag.settings.base import suggest
from greenflag.settings.files import read_stack_file

DEFAULT_STACK = "prod"


@click.command("rehearse")
@click.option("--stack", "-s", help="The stack. By default prod, or the project's only one.")
@click.option(
    "--config-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Settings to use in place of Pulumi.STACK.yaml.",
)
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
    from rich.console import Console

    from greenflag.rehearsal import output
    from greenflag.rehearsal.report import report
    from greenflag.rehearsal.run import prepare, rehearse, stage
    from greenflag.rehearsal.world import World

    project = Project.around(Path.cwd())
    name, file = _choose(project, stack, config_file)
    out = out or project.root / ".greenflag/rehearsals" / name
    output.clear(out)
    inputs = prepare(project.defaults | read_stack_file(file, project.name), name)

    click.echo(f"Rehearsing stack {name} with {file.name}")
    with TemporaryDirectory(prefix="greenflag-") as folder:
        staged = stage(project.root, name, Path(folder), inputs, World())
        rehearsal = rehearse(staged, inputs, lambda phase: click.echo(f"  {phase}"))
    console = Console(highlight=False)
    for part in report(rehearsal, output.write(rehearsal.state, out)):
        console.print(part, soft_wrap=hasattr(part, "plain"))


def _choose(project: Project, stack: str | None, file: Path | None) -> tuple[str, Path]:
    known = project.stack_files
    if stack:
        name = stack.rpartition("/")[2]
    elif file:
        name = stack_of(file) if file.match("Pulumi.*.yaml") else DEFAULT_STACK
    else:
        name = next(iter(known)) if len(known) == 1 else DEFAULT_STACK
    if not name.strip("."):
        raise click.BadParameter(f"{stack!r} is not a stack's name.", param_hint="--stack")
    if not file and name not in known:
        message = f"{project.root} has no Pulumi.{name}.yaml. {suggest(name, known)}"
        raise click.BadParameter(message, param_hint="--stack")
    return name, file or known[name]
