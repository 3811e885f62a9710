"""Presets: each YAML file here is part of an engine's settings, which the user's own lie over."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from greenflag.settings.engines import Engine

MERGED = ("buildArgs", "serve", "env", "kernels")
"""Maps that are merged key by key. Any other value replaces the preset's."""


def resolve(engine: Engine) -> Engine:
    """The engine with its preset filled in."""
    preset = dict(_load(engine.preset))
    if engine.public_kernels:
        # A preset adds stages only to compile kernels.
        preset.pop("extraStages", None)
    own = engine.model_dump(exclude_unset=True, exclude={"checks"})
    return Engine.model_validate({**_merge(preset, own), "checks": engine.checks})


@cache
def _load(name: str) -> dict[str, Any]:
    return {} if name == "none" else yaml.safe_load((files(__name__) / f"{name}.yaml").read_text())


def _merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = (key for key in MERGED if isinstance(under.get(key), dict) and key in over)
    return under | over | {key: _merge(under[key], over[key]) for key in both}
