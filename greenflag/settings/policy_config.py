"""The settings that the policy pack reads in any Pulumi project: limits, prices and waivers."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationError

from greenflag.data import walk
from greenflag.settings.base import Model
from greenflag.settings.limits import Limits
from greenflag.settings.prices import Prices
from greenflag.settings.problems import NO_VALUE, Problem, SettingsError, key_of
from greenflag.settings.reading.config_values import decoded
from greenflag.settings.reading.explain import explain
from greenflag.settings.reading.misplaced_keys import misplaced_keys
from greenflag.settings.reading.size_limits import refuse_oversized
from greenflag.settings.waivers import Waiver


class PolicyConfig(Model):
    """The part of the settings that the policy pack needs."""

    limits: Limits = Field(default_factory=Limits)
    prices: Prices = Field(default_factory=Prices)
    waivers: tuple[Waiver, ...] = ()


def read_policy_config(config: Mapping[str, Any]) -> PolicyConfig:
    """Parses the three keys from Pulumi's config, or raises SettingsError.

    `config` has full keys. Maps and lists may be given as they are, or as Pulumi's JSON text.
    """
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
