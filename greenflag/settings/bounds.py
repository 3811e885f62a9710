"""Limits on the size of a stack's settings, checked before any real work is done on them."""

from collections.abc import Iterator, Mapping
from typing import Any

from greenflag.settings.problems import Location, Problem, SettingsError, key_of

MAX_VALUES = 50_000
MAX_DEPTH = 12
MAX_ENTRIES = {"pools": 100, "runners": 200, "engines": 100}


def walk(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Every value in a tree of maps and lists, parents first."""
    yield location, value
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from walk(item, (*location, str(key)))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from walk(item, (*location, index))


def is_encrypted(value: Any) -> bool:
    """Whether a value from a stack file is, or holds, one of Pulumi's ciphertexts."""
    return any(isinstance(item, Mapping) and list(item) == ["secure"] for _, item in walk(value))


def refuse_oversized(config: Mapping[str, Any]) -> None:
    """Counts values as they are walked, so YAML aliases cannot multiply a small file."""
    for count, (location, value) in enumerate(walk(config)):
        section = key_of(location[:1]) if location else ""
        most = MAX_ENTRIES.get(section.removeprefix("greenflag:")) if len(location) == 1 else None
        if len(location) > MAX_DEPTH:
            message = f"is nested more than {MAX_DEPTH} deep. Check its indentation."
        elif count > MAX_VALUES:
            message = f"takes the settings past {MAX_VALUES:,} values. Split the stack in two."
        elif most and isinstance(value, Mapping) and len(value) > most:
            message = f"has {len(value)} entries, and the most is {most}. Split the stack in two."
        else:
            continue
        raise SettingsError([Problem(section, message)])
