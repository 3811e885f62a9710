"""A resource's inputs as plain data, in which any value may be unknown during a preview."""

from dataclasses import dataclass, field
from typing import Any

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""How the Pulumi engine writes a value that is not known yet."""


class Uncountable(Exception):
    """Says why a resource's GPUs cannot be counted, and what to do about it."""


@dataclass(frozen=True, eq=False)
class Resource:
    type: str
    name: str
    urn: str
    props: dict[str, Any]
    provider: dict[str, Any] = field(default_factory=dict)
    """The settings of its provider."""
    ignore_changes: tuple[str, ...] = ()
    provider_urn: str = ""
    is_component: bool = False
    """A component creates nothing itself. Its children are resources of their own."""

    @property
    def kind(self) -> str:
        return self.type.rpartition(":")[2]

    @property
    def package(self) -> str:
        return self.type.partition(":")[0]


def peek(value: Any, *path: str) -> Any:
    """The value at `path`: None if it is absent, and UNKNOWN if any part of the way is."""
    for key in path:
        if not isinstance(value, dict):
            return UNKNOWN if value == UNKNOWN else None
        value = value.get(key)
    return value


def known(value: Any, *path: str) -> Any:
    """The value at `path`, or None if it is absent or unknown."""
    found = peek(value, *path)
    return None if found == UNKNOWN else found


def need(value: Any, *path: str) -> Any:
    """The value at `path`, or None if it is absent. A count must not rest on an unknown one."""
    found = peek(value, *path)
    if found == UNKNOWN:
        raise Uncountable(
            f"{'.'.join(path)} is unknown in the preview. "
            "Give it as a plain value, not as another resource's output."
        )
    return found


def items(value: Any, *path: str) -> list[Any]:
    """The known items of the list at `path`."""
    found = peek(value, *path)
    return [item for item in found if item != UNKNOWN] if isinstance(found, list) else []


def entries(value: Any, *path: str) -> dict[str, Any]:
    """The map at `path`, without the list of defaults that Terraform-based providers add."""
    found = peek(value, *path)
    return {k: v for k, v in found.items() if k != "__defaults"} if isinstance(found, dict) else {}
