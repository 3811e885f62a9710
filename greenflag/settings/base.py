"""The base class of the settings models."""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    """A frozen model with camelCase keys, which refuses unknown ones.

    A field's docstring is its description in the JSON Schema and in the users' reference.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )

    @classmethod
    def description_of(cls, field: str) -> str:
        """Returns the docstring under a field, given by its Python name, or "" if it has none.

        Pydantic's `use_attribute_docstrings` would parse every model's source on import. Only the
        schema, help texts and error messages need the descriptions, so they are read on demand.
        """
        for base in cls.__mro__:
            if issubclass(base, Model) and field in _attribute_docstrings(base):
                return _attribute_docstrings(base)[field]
        return ""

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_colliding_keys(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Refuses a map with two keys that normalise to one, such as `B200` and `b200`."""
        result = validate(value)
        if isinstance(result, dict) and len(result) < len(value):
            spellings: dict[str, str] = {}
            for key, item in value.items():
                (name,) = validate({key: item})
                if spellings.setdefault(name, key) != key:
                    raise ValueError(
                        f"{spellings[name]} and {key} both mean {name}. Rename or remove one."
                    )
        return result


@cache
def _attribute_docstrings(model: type) -> dict[str, str]:
    """Returns the strings that follow annotated attributes in the source of one class."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    assert isinstance(definition, ast.ClassDef)
    docstrings = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docstrings[name] = inspect.cleandoc(text)
    return docstrings
