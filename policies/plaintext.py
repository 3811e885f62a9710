"""The rule against credentials in plain text. No message repeats a credential."""

import re
from collections.abc import Iterator
from typing import Any

from greenflag.audit.model import UNKNOWN, Resource, entries, items, known
from greenflag.audit.tokens import FILE_TYPE
from greenflag.contract.variables import PLAN
from greenflag.data import walk
from greenflag.policies.rule import ResourceRule, StackInputs
from greenflag.settings.scanning.credentials import find_credential, is_named_secret
from greenflag.settings.scanning.secret_scan import find_in_tree
from greenflag.stack.workflows.reading import read_workflow

IMAGE_TYPE = "docker:index/image:Image"
SHOWN = re.compile(r"github:.*(RepositoryFile|Variable)|kubernetes:.*:ConfigMap(Patch)?")
"""Resources whose values anyone who can read them sees, even if Pulumi's state encrypts them."""


def no_plaintext_secrets(resource: Resource, stack: StackInputs) -> Iterator[str]:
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
    yield from _in_plan(resource)
    yield from _in_build_arguments(resource)


def _in_plan(resource: Resource) -> Iterator[str]:
    """Scans the plan in a workflow file, which a program may render from unvalidated settings."""
    content = known(resource.props, "content") if resource.type == FILE_TYPE else None
    if isinstance(content, str) and PLAN in content and (workflow := read_workflow(content)):
        for path, kind in find_in_tree(workflow.plan):
            yield (
                f"Its plan's {'.'.join(map(str, path))} holds {kind}, in plain text. "
                "Use a check's secretEnv or the engine's buildSecrets, and rotate it."
            )


def _in_build_arguments(resource: Resource) -> Iterator[str]:
    """Scans an image's build arguments. Its history keeps them, even if Pulumi encrypts them."""
    if resource.type == IMAGE_TYPE:
        arguments = entries(entries(resource.props, "build"), "args")
        given = {name: value for name, value in arguments.items() if value != UNKNOWN}
        for path, kind in find_in_tree({"args": given}):
            yield (
                f"Its build argument {path[1]} holds {kind}, which the image's history would show. "
                "Use a build secret, and rotate it."
            )


RULES = (
    ResourceRule("no-plaintext-secrets", "No secret may be in plain text.", no_plaintext_secrets),
)
