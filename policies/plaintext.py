"""Credentials that would be stored or shown in plain text. No message repeats one."""

import re
from collections.abc import Iterator
from typing import Any

from greenflag.resources.model import UNKNOWN, Resource, entries, items
from greenflag.settings.bounds import walk
from greenflag.settings.credentials import find_credential, is_named_secret

from .rule import ResourceRule, Stack

SHOWN = re.compile(r"github:.*(RepositoryFile|Variable)|kubernetes:.*:ConfigMap(Patch)?")
"""Their services show them in plain text, even if Pulumi's state has them encrypted."""


def no_plaintext_secrets(resource: Resource, stack: Stack) -> Iterator[str]:
    pods = stack.inventory.pods.get(resource.urn)
    shown = SHOWN.fullmatch(resource.type) or (pods and resource.kind != "Release")
    marked = [] if shown else stack.secret_paths.get(resource.urn, [()])
    found = set()
    for path, value in walk(resource.props):
        if not isinstance(value, str) or not (kind := find_credential(value)):
            continue
        if "env" in path or not any(path[: len(secret)] == secret for secret in marked):
            found.add(value)
            remedy = "Keep it in a Secret" if shown or "env" in path else "Make it a Pulumi secret"
            yield f"{'.'.join(map(str, path))} holds {kind} in plain text. {remedy}, and rotate it."

    named: list[tuple[Any, Any]] = []
    if pods:
        env = (each for container in pods.containers for each in items(container, "env"))
        named = [(each.get("name"), each.get("value")) for each in env]
    elif shown:
        named = [*entries(resource.props, "data").items()]
        named.append((resource.props.get("variableName"), resource.props.get("value")))
    for name, value in named:
        if value not in (UNKNOWN, *found) and is_named_secret(name, value):
            yield f"{name} has its value in plain text. Keep it in a Secret, and refer to that."


RULES = (
    ResourceRule("no-plaintext-secrets", "No secret may be in plain text.", no_plaintext_secrets),
)
