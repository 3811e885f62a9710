"""Reads the resources of an exported Pulumi state."""

import json
from collections.abc import Sequence
from typing import Any

from greenflag.audit.model import UNKNOWN, Resource
from greenflag.audit.nodes.clusters import Dependencies
from greenflag.clients.pulumi_cli.state import StateEntry, name_of

SIGNATURE_KEY = "4dabf18193072939515e22adb298388d"
"""Marks a value that is no plain data, such as a secret."""


def state_resources(entries: Sequence[StateEntry]) -> list[Resource]:
    """Returns the resources that the stack manages. A secret that is still encrypted is unknown."""
    inputs = {entry["urn"]: _unwrap_secrets(entry.get("inputs") or {}) for entry in entries}
    resources = []
    for entry in entries:
        if not entry.get("external") and not entry.get("delete"):
            urn, provider = entry["urn"], entry.get("provider", "").rpartition("::")[0]
            resources.append(
                Resource(
                    type=entry["type"],
                    name=name_of(urn),
                    urn=urn,
                    props=_unwrap_secrets(entry.get("inputs") or {}),
                    provider=inputs.get(provider, {}),
                    ignore_changes=tuple(entry.get("ignoreChanges") or ()),
                    provider_urn=provider,
                    is_component=not entry.get("custom"),
                )
            )
    return resources


def state_dependencies(entries: Sequence[StateEntry]) -> Dependencies:
    """Returns each resource's property dependencies."""
    return {
        entry["urn"]: {k: v or () for k, v in (entry.get("propertyDependencies") or {}).items()}
        for entry in entries
    }


def _unwrap_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return [_unwrap_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    if SIGNATURE_KEY in value and "plaintext" in value:
        return _unwrap_secrets(json.loads(value["plaintext"]))
    if SIGNATURE_KEY in value and "ciphertext" in value:
        return UNKNOWN
    return {key: _unwrap_secrets(item) for key, item in value.items()}
