"""The model base and the value types that every part of the settings shares."""

from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic.alias_generators import to_camel

from greenflag.settings.values import *  # noqa: F403
from greenflag.text import suggest as suggest


class Model(BaseModel):
    """A field's docstring is its description in the schema and the reference."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_every_entry(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Keys are normalised, so `B200` and `b200` in one map would silently become one."""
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
