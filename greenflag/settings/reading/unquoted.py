"""Finds values in a stack file that Pulumi would change because they have no quotes.

A program is given only the result, such as 0.1 for `0.10`, so this reads the file's own text.
"""

import re
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from greenflag.data import Location
from greenflag.settings.problems import Problem, key_of
from greenflag.settings.stack import Settings

NUMBER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oObB]\d+|(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?)")
"""What Pulumi's YAML reader takes for a number, once it has dropped any underscores."""
KEPT_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}|-?(0|[1-9]\d{0,5})\.(?!0000)\d{0,8}[1-9]")
"""Numbers that come back as they were written."""
OTHER_CHANGES = re.compile(r"True|TRUE|False|FALSE|\d{4}-(\d-\d\d?|\d\d-\d)")
KEYS = {field.alias for field in Settings.model_fields.values()}
OCTAL = re.compile(r"[-+]?0\d{2,}")


def problems(name: str, node: Node) -> Iterator[Problem]:
    """Reports the unquoted values under `name`, a key of `Settings`, whose value is `node`."""
    return _problems((name,), node, _types_under([Settings], name))


def _problems(location: Location, node: Node, types: list[Any]) -> Iterator[Problem]:
    if isinstance(node, MappingNode):
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
                continue
            place = (*location, key.value)
            yield from _problems(place, key, [str])
            yield from _problems(place, item, _types_under(types, key.value))
    elif isinstance(node, SequenceNode):
        for index, item in enumerate(node.value):
            yield from _problems((*location, index), item, types)
    elif isinstance(node, ScalarNode) and not node.style:
        line = node.start_mark.line + 1
        if (int in types or float in types) and OCTAL.fullmatch(node.value):
            message = f"has a leading zero on line {line}, which makes it octal. Remove the zero."
            yield Problem(key_of(location), message)
        elif str in types and int not in types and _is_changed(node.value):
            yield Problem(
                key_of(location),
                f"has no quotes on line {line}, so Pulumi would change it, as it turns 0.10 into "
                "0.1, 0123 into 83 and True into true. Put it in quotes.",
            )


def _is_changed(text: str) -> bool:
    """Whether Pulumi would pass this unquoted text on in another spelling."""
    is_number = not text.startswith("_") and NUMBER.fullmatch(text.replace("_", ""))
    return bool(OTHER_CHANGES.fullmatch(text) or (is_number and not KEPT_NUMBER.fullmatch(text)))


def _types_under(types: list[Any], key: str) -> list[Any]:
    """Returns the types that the settings allow under `key`, in a value of one of `types`."""
    found = []
    for allowed in types:
        if get_origin(allowed) is dict:
            found += _members(get_args(allowed)[1])
        elif isinstance(allowed, type) and issubclass(allowed, BaseModel):
            fields = (field for field in allowed.model_fields.values() if field.alias == key)
            found += [member for field in fields for member in _members(field.annotation)]
    return found


def _members(annotation: Any) -> list[Any]:
    """Looks through unions and lists, since one value can stand for a list of one."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return _members(get_args(annotation)[0])
    if origin in (Union, UnionType, tuple):
        return [member for each in get_args(annotation) for member in _members(each)]
    return [annotation]
