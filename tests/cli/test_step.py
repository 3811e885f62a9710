"""The table of steps."""

from inspect import signature

import pytest
from click.testing import CliRunner

from greenflag.cli import main
from greenflag.cli.step import STEPS


@pytest.mark.parametrize("name", STEPS)
def test_a_steps_options_are_its_functions_parameters(name):
    step = STEPS[name]
    parameters = list(signature(step.load()).parameters)
    assert parameters == ["job", *(parameter.name for parameter in step.parameters)]


@pytest.mark.parametrize("name", ["prewarm", "wake"])
def test_prewarm_also_has_the_name_in_committed_workflows(name):
    result = CliRunner().invoke(main, ["step", name, "--help"])
    assert result.exit_code == 0
    assert "Hold a GPU node" in result.output
