"""Settings that were meant for greenflag, but stand where it would not read them."""

from collections.abc import Iterator, Mapping
from typing import Any

from greenflag.settings.problems import Problem
from greenflag.text import closest

NAMESPACE = "greenflag"
LIMIT_KEYS = {"gpus", "quotas", "monthlyUsd"}


def misplaced_keys(config: Mapping[str, Any]) -> Iterator[Problem]:
    """Other namespaces are the user's own, so only what is plainly ours counts.

    In a project of another name, that is where `pulumi config set --path limits.gpus` writes.
    """
    for key, value in config.items():
        namespace, _, name = key.partition(":")
        is_misspelt = abs(len(namespace) - len(NAMESPACE)) <= 1 and closest(namespace, [NAMESPACE])
        is_limit = name == "limits" and isinstance(value, Mapping) and LIMIT_KEYS & value.keys()
        if namespace != NAMESPACE and (is_misspelt or is_limit or name == "monthlyUsd"):
            meant = "limits.monthlyUsd" if name == "monthlyUsd" else name
            yield Problem(key, f"would have no effect. Move it to {NAMESPACE}:{meant}.")
