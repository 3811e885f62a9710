"""The three settings that hold in any Pulumi project: limits, prices and waivers."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationError

from greenflag.settings.base import Model
from greenflag.settings.bounds import refuse_oversized, walk
from greenflag.settings.explain import explain
from greenflag.settings.limits import Limits, Prices, Waiver
from greenflag.settings.problems import NO_VALUE, Problem, SettingsError, key_of
from greenflag.settings.strays import strays


class Terms(Model):
    limits: Limits = Field(default_factory=Limits)
    prices: Prices = Field(default_factory=Prices)
    waivers: tuple[Waiver, ...] = ()


def read_terms(config: Mapping[str, Any]) -> Terms:
    """`config` has full keys, with values as they are or as Pulumi's JSON text."""
    config = {key: decoded(value) for key, value in config.items()}
    data = {
        key: config[f"greenflag:{key}"]
        for key in Terms.model_fields
        if f"greenflag:{key}" in config
    }
    refuse_oversized(data)
    empty = (Problem(key_of(at), NO_VALUE) for at, value in walk(data) if value is None)
    if problems := [*strays(config), *empty]:
        raise SettingsError(problems)
    try:
        return Terms.model_validate(data, by_name=False)
    except ValidationError as error:
        raise SettingsError(each.problem for each in explain(Terms, error)) from error


def decoded(value: Any) -> Any:
    """Pulumi hands over maps and lists as JSON text."""
    try:
        is_json = isinstance(value, str) and value.lstrip().startswith(("{", "["))
        return json.loads(value) if is_json else value
    except (ValueError, RecursionError):
        return value
