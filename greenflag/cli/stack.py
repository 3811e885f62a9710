"""The options with which a command is told its stack, and the settings that they lead to."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from greenflag.pulumi_cli.project import Project, stack_of
from greenflag.settings.base import suggest
from greenflag.settings.files import read_stack_file
from greenflag.settings.parse import parse_settings
from greenflag.settings.stack import Settings

DEFAULT_STACK = "prod"


def stack_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the parameters `stack` and `config_file`."""
    stack = click.option(
        "--stack", "-s", help="The stack. By default prod, or the project's only one."
    )
    config_file = click.option(
        "--config-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Settings to use in place of Pulumi.STACK.yaml.",
    )
    return stack(config_file(command))


def choose(project: Project, stack: str | None, file: Path | None) -> tuple[str, Path]:
    """The stack's name and its settings file."""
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


def config_of(project: Project, stack: str | None, file: Path | None) -> tuple[str, dict[str, Any]]:
    """The stack's name and its config, over the project's."""
    name, file = choose(project, stack, file)
    return name, project.defaults | read_stack_file(file, project.name)


def settings_of(stack: str | None, config_file: Path | None) -> Settings:
    name, config = config_of(Project.around(Path.cwd()), stack, config_file)
    return parse_settings(config, name)
