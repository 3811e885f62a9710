"""Resource properties as plain data, and the paths at which two sets of them differ."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from greenflag.audit.model import UNKNOWN

Props = dict[str, Any]
Change = Literal["ADD", "DELETE", "UPDATE"]


def merged(base: Props, extra: Props) -> Props:
    """Merges two maps recursively. Values of `extra` win."""
    result = dict(base)
    for key, value in extra.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if nested else value
    return result


def unknown(props: Props) -> Props:
    """Returns the same keys, with every value unknown."""
    return {key: unknown(v) if isinstance(v, dict) else UNKNOWN for key, v in props.items()}


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Change]]:
    """Yields each path that differs, in Pulumi's notation, such as `metadata.labels["a.b/c"]`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            step = f".{key}" if key.isidentifier() else f"[{json.dumps(key)}]"
            yield from differences(old.get(key), new.get(key), (path + step).removeprefix("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif old != new:
        yield path, "ADD" if old is None else "DELETE" if new is None else "UPDATE"


def is_within(path: str, roots: Iterable[str]) -> bool:
    """Whether `path` is one of `roots`, or lies under one."""
    return any(path == root or path.startswith((f"{root}.", f"{root}[")) for root in roots)
