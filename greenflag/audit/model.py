"""A resource's inputs as plain data, in which any value may be unknown during a preview."""

from dataclasses import dataclass, field
from typing import Any

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""How the Pulumi engine writes a value that is not known yet."""


class Uncountable(Exception):
    """Raised when a resource's GPUs cannot be counted. The message gives cause and remedy."""


@dataclass(frozen=True, eq=False)
class Resource:
    """One Pulumi resource and its inputs."""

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
        """The last part of the type token, such as `NodePool`."""
        return self.type.rpartition(":")[2]

    @property
    def package(self) -> str:
        return self.type.partition(":")[0]


def peek(value: Any, *path: str) -> Any:
    """Returns the value at `path`: None if it is absent, UNKNOWN if it or a parent is unknown."""
    for key in path:
        if not isinstance(value, dict):
            return UNKNOWN if value == UNKNOWN else None
        value = value.get(key)
    return value


def known(value: Any, *path: str) -> Any:
    """Returns the value at `path`, or None if it is absent or unknown."""
    found = peek(value, *path)
    return None if found == UNKNOWN else found


def need(value: Any, *path: str) -> Any:
    """Returns the value at `path`, or None if it is absent. Raises Uncountable if it is unknown."""
    found = peek(value, *path)
    if found == UNKNOWN:
        raise Uncountable(
            f"{'.'.join(path)} is unknown in the preview. "
            "Give it as a plain value, not as another resource's output."
        )
    return found


def items(value: Any, *path: str) -> list[Any]:
    """Returns the known items of the list at `path`."""
    found = peek(value, *path)
    return [item for item in found if item != UNKNOWN] if isinstance(found, list) else []


def entries(value: Any, *path: str) -> dict[str, Any]:
    """Returns the map at `path`, without the `__defaults` that Terraform-based providers add."""
    found = peek(value, *path)
    return {k: v for k, v in found.items() if k != "__defaults"} if isinstance(found, dict) else {}
