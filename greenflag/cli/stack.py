"""Chooses the stack that a command acts on, and reads its settings."""

import os
from pathlib import Path
from typing import Any

import click

from greenflag.clients.pulumi_cli.project import Project, stack_of
from greenflag.clients.pulumi_cli.stack import PulumiStack, is_stack_reference, short_name
from greenflag.errors import UserError
from greenflag.settings.reading.stack_file import read_stack_file
from greenflag.settings.stack import Settings
from greenflag.stack.validation.parse import parse_settings
from greenflag.text import suggest


class NoStackSelected(click.UsageError):
    """The project has several stacks or none, and none was named or selected."""


def select_stack(project: Project, stack: str | None, file: Path | None = None) -> str:
    """The stack to act on, which may be qualified, as in `organization/project/prod`.

    The first of these decides: `--stack`, a config file named Pulumi.STACK.yaml, PULUMI_STACK,
    the stack that Pulumi has selected, and the project's only stack.
    """
    if stack is not None:
        return _checked(project, stack, "--stack")
    if file and file.match("Pulumi.*.yaml"):
        return _checked(project, stack_of(file), "--config-file")
    # Read here because Pulumi releases from before 2025 ignore it.
    if from_environment := os.environ.get("PULUMI_STACK"):
        return _checked(project, from_environment, "PULUMI_STACK")
    try:
        return PulumiStack(project.root, None).selected()
    except UserError as error:
        known = list(project.stack_files)
        if len(known) == 1:
            return known[0]
        choices = f", one of: {', '.join(known)}" if known else ""
        raise NoStackSelected(f"Give --stack{choices}. {error}") from error


def choose(project: Project, stack: str | None, file: Path | None) -> tuple[str, Path]:
    """Returns the stack that `select_stack` chooses, and its settings file."""
    stack = select_stack(project, stack, file)
    name, known = short_name(stack), project.stack_files
    if not file and name not in known:
        message = f"{project.root} has no Pulumi.{name}.yaml. {suggest(name, known)}"
        raise click.BadParameter(message, param_hint="--stack")
    return stack, file or known[name]


def config_of(project: Project, stack: str | None, file: Path | None) -> tuple[str, dict[str, Any]]:
    """Returns the stack's short name, and its config merged over the project's defaults."""
    stack, file = choose(project, stack, file)
    return short_name(stack), project.defaults | read_stack_file(file, project.name)


def settings_of(stack: str | None, config_file: Path | None) -> Settings:
    """The settings of the chosen stack, in the project around the working directory."""
    name, config = config_of(Project.around(Path.cwd()), stack, config_file)
    return parse_settings(config, name)


def _checked(project: Project, stack: str, source: str) -> str:
    if not is_stack_reference(stack):
        message = f"{stack!r} is not a stack's name. Give STACK, or ORGANIZATION/PROJECT/STACK."
        raise click.BadParameter(message, param_hint=source)
    match stack.split("/"):
        case [_, other, _] if other != project.name:
            message = f"{stack} is in the project {other}, and this one is {project.name}."
            raise click.BadParameter(f"{message} Run it in that project.", param_hint=source)
    return stack
