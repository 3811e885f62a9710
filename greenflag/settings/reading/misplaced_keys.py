"""Finds settings that were meant for greenflag, but stand in another namespace."""

from collections.abc import Iterator, Mapping
from typing import Any

from greenflag.settings.problems import Problem
from greenflag.text import closest

NAMESPACE = "greenflag"
LIMIT_KEYS = {"gpus", "quotas", "monthlyUsd"}


def misplaced_keys(config: Mapping[str, Any]) -> Iterator[Problem]:
    """Reports keys under a misspelt `greenflag:`, and limits under any other namespace.

    In a project of another name, `pulumi config set --path limits.gpus` writes to that project's
    namespace. All other keys there are the user's own, and are left alone.
    """
    for key, value in config.items():
        namespace, _, name = key.partition(":")
        is_misspelt = abs(len(namespace) - len(NAMESPACE)) <= 1 and closest(namespace, [NAMESPACE])
        is_limit = name == "limits" and isinstance(value, Mapping) and LIMIT_KEYS & value.keys()
        if namespace != NAMESPACE and (is_misspelt or is_limit or name == "monthlyUsd"):
            meant = "limits.monthlyUsd" if name == "monthlyUsd" else name
            yield Problem(key, f"would have no effect. Move it to {NAMESPACE}:{meant}.")
