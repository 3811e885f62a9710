"""Reads the entries of a Pulumi state, and their URNs.

A URN has the form `urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME`.
"""

from collections.abc import Mapping
from typing import Any

StateEntry = dict[str, Any]
"""A resource as the state and the engine's events give it. Secret values are encrypted in both."""

STACK = "pulumi:pulumi:Stack"
SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270"


def type_of(urn: str) -> str:
    return urn.split("::", 3)[2].rpartition("$")[2]


def name_of(urn: str) -> str:
    return urn.split("::", 3)[3]


def kind_of(type: str) -> str:
    """The last part of a type token, such as `NodePool`."""
    return type.rpartition(":")[2]


def entries_of(state: Mapping[str, Any]) -> list[StateEntry]:
    """The resources in the output of `pulumi stack export`. Empty before the first `up`."""
    return (state.get("deployment") or {}).get("resources") or []


def inputs_of(entry: StateEntry, secret: str) -> dict[str, Any]:
    """An entry's inputs without the engine's own keys, and with `secret` for each secret value."""

    def clean(value: Any) -> Any:
        if isinstance(value, list):
            return [clean(item) for item in value]
        if not isinstance(value, dict):
            return value
        if SECRET_SIGNATURE in value.values():
            return secret
        return {key: clean(item) for key, item in value.items() if not key.startswith("__")}

    return dict(clean(entry.get("inputs") or {}))
