import pulumi
import pytest

from greenflag.components import Pipeline, PipelineArgs
from tests.support.stacks import stack_settings


@pytest.mark.parametrize(
    ("limit", "key"), [({"gpus": {"b200": 8}}, "gpus"), ({"monthly_usd": 1}, "monthlyUsd")]
)
def test_settings_that_were_changed_in_code_are_held_to_their_limits(limit, key):
    settings = stack_settings()
    changed = settings.model_copy(update={"limits": settings.limits.model_copy(update=limit)})
    with pytest.raises(pulumi.RunError, match=f"greenflag:limits.{key}"):
        Pipeline("pipeline", PipelineArgs(changed, secrets=None, github=None))
