"""What holds for the options of every command."""

import click
import pytest
from click.testing import CliRunner

from greenflag.cli import LazyGroup, main
from greenflag.cli.options import refuse_repeated_options, write_output
from greenflag.errors import UserError


def all_options(command, argv=()):
    """Each option of the command and its subcommands, with the arguments that lead to it."""
    yield from ((argv, each) for each in command.params if isinstance(each, click.Option))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from all_options(command.get_command(context, name), (*argv, name))


def test_no_option_takes_the_last_of_two_values():
    refused = set()
    for argv, option in all_options(main):
        if not option.multiple and not option.is_flag:
            result = CliRunner().invoke(main, [*argv, option.opts[0], "1", option.opts[-1], "2"])
            assert result.exit_code == 2
            assert f"{option.opts[0]} takes one value" in result.stderr
            refused.add(" ".join([*argv, option.opts[0]]))
    assert {"check --input-tokens", "caches reset --stack", "step check --digest"} <= refused


def test_a_value_that_looks_like_its_option_is_no_repeat():
    context = click.Context(main)
    refuse_repeated_options(context, ["check", "--model", "--model"])
    with pytest.raises(click.UsageError, match="--model takes one value"):
        refuse_repeated_options(context, ["check", "--model", "--model", "--model=a"])


def test_a_command_whose_module_is_absent_is_not_offered():
    group = LazyGroup("greenflag", "greenflag.cli", {"check": "Here", "absent": "Gone"}, help="")
    listing = CliRunner().invoke(group, ["--help"]).stdout
    assert "Here" in listing
    assert "Gone" not in listing
    assert "No such command" in CliRunner().invoke(group, ["absent"]).stderr


def test_a_result_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot write .*gone/result: No such file"):
        write_output(tmp_path / "gone/result", "text")
