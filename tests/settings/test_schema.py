import jsonschema
import pytest

from greenflag.settings.schema import stack_schema
from tests.support.stacks import STACK_FILES, stack_config
from tools.generate_reference import generated_files

VALIDATOR = jsonschema.Draft202012Validator(stack_schema())


def test_the_committed_schema_and_reference_are_current():
    stale = [path.name for path, text in generated_files().items() if path.read_text() != text]
    assert not stale, "run make generate"


@pytest.mark.parametrize("stack", STACK_FILES)
def test_an_editor_accepts_each_stack_with_its_secrets(stack):
    config = stack_config(stack, githubAppKey={"secure": "v1:abc"}, **{"other:key": 1})
    assert [error.message for error in VALIDATOR.iter_errors({"config": config})] == []


@pytest.mark.parametrize(
    "overrides",
    [
        {"limit": {}},
        {"limits": None},
        {"githubAppKey": "plain"},
        {"runners": {"a": {"pool": "b200", "mode": "daemon"}}},
        {"pools": {"a": {"gpu": "b200", "zones": ["z"], "maxNode": 1}}},
    ],
)
def test_an_editor_marks_a_mistake(overrides):
    assert not VALIDATOR.is_valid({"config": stack_config(**overrides)})
