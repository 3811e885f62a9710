"""The model base and the value types that every part of the settings shares."""

import difflib
import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic.alias_generators import to_camel

from greenflag.hardware.gpus import GPUS, find_gpu
from greenflag.names import slug

MAX_NAME = 63
PULUMI_TIME = re.compile(r"(?P<day>\d{4}-\d\d-\d\d) (?P<time>[\d:.]+ [+-]\d{4} \S+)")
"""How Pulumi hands over a date or time that has no quotes."""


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


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:200].lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[close[0]] if close else None


def suggest(word: str, choices: Collection[str]) -> str:
    """The remedy for a word that is not among `choices`."""
    if meant := closest(word, choices):
        return f"Did you mean {meant}?"
    return f"Choose from: {', '.join(choices)}." if choices else "Add it first."


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._ -]*", text) or not 0 < len(slug(text)) <= MAX_NAME:
        raise ValueError(
            f"{text!r} is not a usable name. "
            f"Use up to {MAX_NAME} letters, digits, dashes, dots and underscores."
        )
    return slug(text)


def _gpu(text: str) -> str:
    if gpu := find_gpu(text):
        return gpu.name
    # No guess is offered: the nearest name is another GPU, and not a correction.
    raise ValueError(f"{text!r} is not a known GPU. Choose from: {', '.join(GPUS)}.")


def _repository(text: str) -> str:
    path = re.sub(r"(?i)^(\w+://)?(git@|www\.)?github\.com[/:]", "", text.strip())
    path = path.rstrip("/").removesuffix(".git")
    if not re.fullmatch(r"([A-Za-z0-9_-]{1,39}/)?(?!\.+$)[A-Za-z0-9._-]{1,100}", path):
        raise ValueError(
            f"{text!r} is not a repository on github.com. Give its name, owner/name or its URL."
        )
    return path


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number. Give a number.")
    return value


def _as_text(value: Any) -> Any:
    """Text that had no quotes, as it was written. Refuses what cannot be had back."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value >= 1:  # A fraction is a flag's value, and no version.
        raise ValueError(
            f"is read as the number {value}, which may not be how it was written: "
            "12.10 becomes 12.1, and 10.0 becomes 10. Put it in quotes."
        )
    if not isinstance(value, str):
        return value
    if "\0" in value:
        raise ValueError("holds a NUL character. Remove it.")
    if moment := PULUMI_TIME.fullmatch(value):
        if moment["time"] != "00:00:00 +0000 UTC":
            raise ValueError(f"is read as the time {value}. Put it in quotes.")
        return moment["day"]
    return value


def one_or_many(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, AfterValidator(_name)]
GpuName = Annotated[str, AfterValidator(_gpu), Field(examples=list(GPUS))]
Repository = Annotated[str, AfterValidator(_repository)]
"""`name` or `owner/name`. `Settings.repository_name` gives the bare name."""
Count = Annotated[int, Field(ge=0, le=10_000), BeforeValidator(_not_boolean)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Amount = Annotated[float, Field(ge=0), BeforeValidator(_not_boolean)]
Text = Annotated[str, Field(max_length=4096), BeforeValidator(_as_text)]
EnvName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
