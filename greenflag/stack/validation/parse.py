"""From Pulumi's config to `Settings`, or to every problem in it at once.

A part that does not parse is set aside, so that the rules can still judge the rest.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from greenflag.data import Location, walk
from greenflag.names import slug
from greenflag.settings import secrets
from greenflag.settings.problems import NO_VALUE, Problem, SettingsError, key_of
from greenflag.settings.reading.config_values import decoded, is_encrypted
from greenflag.settings.reading.explain import Explained, explain
from greenflag.settings.reading.misplaced_keys import misplaced_keys
from greenflag.settings.reading.size_limits import MAX_ENTRIES, refuse_oversized
from greenflag.settings.scanning.secret_scan import find_in_tree
from greenflag.settings.stack import Settings
from greenflag.stack.validation import provider_credentials, rules
from greenflag.stack.validation.rules.references import resolve

PREFIX = "greenflag:"
PROVIDER_KEYS = ("github:owner", "gcp:project", "gcp:region")
PLACEHOLDERS: dict[str, Any] = {
    "name": "stack",
    "github:owner": "owner",
    "githubApp": {"id": 1, "installationId": 1},
    "limits": {},
    **{section: {} for section in MAX_ENTRIES},
}
"""What stands for a required key that does not parse, while the rest is judged."""


def parse_settings(
    config: Mapping[str, Any],
    stack: str,
    encrypted: Collection[str] | None = None,
    known: Iterable[Problem] = (),
) -> Settings:
    """`config` has full keys, and maps either as they are or as Pulumi's JSON text.

    With `encrypted`, the keys that Pulumi stores as secrets, the secrets are checked too.
    `known` problems are reported with the others.
    """
    config = decode(config)
    known = [*known, *misplaced_keys(config), *provider_credentials.problems(config)]
    config = {key: v for key, v in config.items() if key.startswith(PREFIX) or key in PROVIDER_KEYS}
    refuse_oversized(config)
    draft = _Draft(config, stack, encrypted or ())
    settings = draft.validate()
    settings, found = resolve(settings, draft.set_aside_names())
    found += rules.problems(settings)
    if encrypted is not None:
        found += secrets.problems(settings, config, encrypted)
    if problems := [*known, *draft.problems, *filter(draft.is_independent, found)]:
        raise SettingsError(problems)
    return settings


def decode(config: Mapping[str, Any]) -> dict[str, Any]:
    """With Pulumi's JSON text decoded."""
    return {
        # A secret is text even when it looks like JSON, as some registries' passwords do.
        key: value if key.removeprefix(PREFIX) in secrets.SINGLE else decoded(value)
        for key, value in config.items()
    }


class _Draft:
    """A private copy of the settings, mended or cut down until it parses."""

    def __init__(self, config: Mapping[str, Any], stack: str, encrypted: Collection[str]) -> None:
        self.problems: list[Problem] = []
        self.set_aside: set[Location] = set()
        self.data: dict[str, Any] = {"name": stack} | {
            key.removeprefix(PREFIX): _copy(value)
            for key, value in config.items()
            if key.removeprefix(PREFIX) not in secrets.SECRETS
        }
        self._refuse(list(self._unreadable(encrypted)))

    def validate(self) -> Settings:
        while True:
            try:
                return Settings.model_validate(self.data, by_name=False)
            except ValidationError as error:
                found = explain(Settings, error, tuple(secrets.SECRETS))
            # Unknown keys go first: a misspelt key is not also a missing one.
            if unknown := [each for each in found if each.unknown_key]:
                for each in unknown:
                    self._rename(each)
            else:
                self._refuse([(each.location, each.problem) for each in found])

    def set_aside_names(self) -> set[Location]:
        return {(head, *(slug(str(name)) for name in rest)) for head, *rest in self.set_aside}

    def is_independent(self, problem: Problem) -> bool:
        """False for a problem that may only follow from a placeholder."""
        whole = (key_of(place) for place in self.set_aside if len(place) == 1)
        return not any(problem.key == key or problem.key.startswith(f"{key}.") for key in whole)

    def _unreadable(self, encrypted: Collection[str]) -> Iterator[tuple[Location, Problem]]:
        known = {field.alias for field in Settings.model_fields.values()}
        for key, value in self.data.items():
            if key in known and (PREFIX + key in encrypted or is_encrypted(value)):
                message = (
                    "holds a secret, but its values are written to files and state in plain text. "
                    "Set it without --secret; tokens belong in greenflag:tokens."
                )
                yield (key,), Problem(key_of((key,)), message)
            else:
                for location, item in walk(value, (key,)):
                    if item is None:
                        yield location, Problem(key_of(location), NO_VALUE)
                for location, kind in find_in_tree(value, (key,)) if key in known else ():
                    yield location, secrets.misplaced(location, kind)

    def _rename(self, unknown: Explained) -> None:
        self.problems.append(unknown.problem)
        *path, key = unknown.location
        parent: Any = self.data
        for part in path:
            # A single map may stand for a list of one.
            parent = parent if isinstance(parent, dict) and part == 0 else parent[part]
        value = parent.pop(key)
        if unknown.meant and unknown.meant not in secrets.SECRETS:
            parent.setdefault(unknown.meant, value)

    def _refuse(self, found: list[tuple[Location, Problem]]) -> None:
        for location, problem in found:
            self.problems.append(problem)
            head = str(location[0])
            if head in MAX_ENTRIES and len(location) > 1 and isinstance(self.data[head], dict):
                self.set_aside.add(location[:2])
                self.data[head].pop(location[1], None)
                continue
            self.set_aside.add((head,))
            self.data.pop(head, None)
            if head in PLACEHOLDERS:
                self.data[head] = _copy(PLACEHOLDERS[head])


def _copy(value: Any) -> Any:
    """A deep copy with text keys, and with no part shared through a YAML alias."""
    if isinstance(value, Mapping):
        return {str(key): _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list | tuple) else value
