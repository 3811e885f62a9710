"""The three settings that hold in any Pulumi project: limits, prices and waivers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field, ValidationError

from greenflag.settings.base import Model
from greenflag.settings.bounds import refuse_oversized, walk
from greenflag.settings.explain import explain
from greenflag.settings.limits import CEILING_KEYS, Limits, Prices, Waiver
from greenflag.settings.misplaced_keys import misplaced_keys
from greenflag.settings.problems import NO_VALUE, Problem, SettingsError, key_of


class PolicyConfig(Model):
    limits: Limits = Field(default_factory=Limits)
    prices: Prices = Field(default_factory=Prices)
    waivers: tuple[Waiver, ...] = ()


def read_policy_config(config: Mapping[str, Any]) -> PolicyConfig:
    """`config` has full keys, with values as they are or as Pulumi's JSON text."""
    config = {key: decoded(value) for key, value in config.items()}
    data = {
        key: config[f"greenflag:{key}"]
        for key in PolicyConfig.model_fields
        if f"greenflag:{key}" in config
    }
    refuse_oversized(data)
    empty = (Problem(key_of(at), NO_VALUE) for at, value in walk(data) if value is None)
    if problems := [*misplaced_keys(config), *empty]:
        raise SettingsError(problems)
    try:
        return PolicyConfig.model_validate(data, by_name=False)
    except ValidationError as error:
        raise SettingsError(each.problem for each in explain(PolicyConfig, error)) from error


def waiver_problems(waivers: Sequence[Waiver]) -> Iterator[Problem]:
    """Missing and misplaced ceilings. The model needs no ceiling, so that older states open."""
    for index, waiver in enumerate(waivers):
        needed = CEILING_KEYS.get(waiver.rule)
        if waiver.lacks_ceiling and not waiver.expired:
            yield Problem(
                key_of(("waivers", index, str(needed))),
                f"is missing, and a waiver of {waiver.rule} needs a ceiling. "
                f"Add {needed}, with the most that {waiver.resource} may reach at peak.",
            )
        given = {"maxGpus": waiver.max_gpus, "maxMonthlyUsd": waiver.max_monthly_usd}
        for key, value in given.items():
            if value is not None and key != needed:
                message = f"has no effect on a waiver of {waiver.rule}. Remove it."
                yield Problem(key_of(("waivers", index, key)), message)


def decoded(value: Any) -> Any:
    """Pulumi hands over maps and lists as JSON text."""
    try:
        is_json = isinstance(value, str) and value.lstrip().startswith(("{", "["))
        return json.loads(value) if is_json else value
    except (ValueError, RecursionError):
        return value
