"""Parses the YAML and JSON manifests that some resources hold as text."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from greenflag.audit.model import Resource, Uncountable
from greenflag.data import walk

KUBERNETES_PACKAGES = ("kubernetes", "kubectl", "helm")
DOCUMENT_KEYS = ("containerDefinitions", "containerProperties")
"""The inputs in which Amazon's ECS and Batch take JSON text."""
WORTH_PARSING = re.compile(r"(?i)gpu|nvidia|containers|privileged|scaleTargetRef")
MAX_CHARACTERS = 1024 * 1024
MAX_VALUES = 200_000


def parsed_inputs(resource: Resource) -> dict[str, Any]:
    """Returns the inputs, with each manifest in text replaced by a list of its documents."""
    if resource.package in KUBERNETES_PACKAGES:
        return {key: _parse_all(value) for key, value in resource.props.items()}
    return {
        key: _parse_all(value) if key in DOCUMENT_KEYS else value
        for key, value in resource.props.items()
    }


def maps_in(value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields every map in a tree, with the key that it or its list stands under."""
    for path, item in walk(value):
        if isinstance(item, dict):
            keys = [part for part in path if isinstance(part, str)]
            yield (keys[-1] if keys else ""), item


def _parse_all(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _parse_all(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_all(item) for item in value]
    if isinstance(value, str) and re.search(r'(:\s|":)', value) and WORTH_PARSING.search(value):
        return _documents(value) or value
    return value


def _documents(text: str) -> list[Any]:
    """Parses a manifest. Text that is no manifest gives an empty list."""
    too_large = Uncountable(
        f"it holds a manifest of more than {MAX_CHARACTERS:,} characters or {MAX_VALUES:,} "
        "values. Split it, or declare its objects as resources."
    )
    if len(text) > MAX_CHARACTERS:
        raise too_large
    try:
        documents = list(YAML(typ="safe", pure=True).load_all(text))
        # Aliases can make a short text stand for an endless tree.
        if next(islice(walk(documents), MAX_VALUES, None), None):
            raise too_large
    except RecursionError:
        raise too_large from None
    except (YAMLError, ValueError):
        return []
    return [each for each in documents if isinstance(each, dict | list)]
