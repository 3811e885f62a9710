"""Reading a stack's settings file, for commands that run outside the Pulumi engine."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode

from greenflag.errors import Refused
from greenflag.settings.bounds import MAX_BYTES, MAX_DEPTH, refuse_oversized

PULUMI_KEYS = ("config", "encryptedkey", "encryptionsalt", "environment", "secretsprovider")


class _AsPulumi(SafeConstructor):
    """Leaves no value that Pulumi's YAML reader would take for another."""

    entries = 0

    def integer(self, node: ScalarNode) -> Any:
        if re.fullmatch(r"[-+]?0\d{2,}", node.value):
            problem = f"{node.value} needs quotes, or its leading zero makes it octal,"
            raise ConstructorError(problem=problem, problem_mark=node.start_mark)
        return self.construct_yaml_int(node)

    def flatten_mapping(self, node: MappingNode) -> None:
        """Merges of merges multiply here, before there is a result to measure."""
        super().flatten_mapping(node)
        self.entries += len(node.value)
        if self.entries > MAX_BYTES:
            raise ConstructorError(problem="too many merged keys", problem_mark=node.start_mark)


_AsPulumi.add_constructor("tag:yaml.org,2002:int", _AsPulumi.integer)
_AsPulumi.add_constructor("tag:yaml.org,2002:timestamp", _AsPulumi.construct_yaml_str)


def read_stack_file(path: Path, project: str = "greenflag") -> dict[str, Any]:
    """The mapping under `config:`, with bare keys put in the project's namespace, as Pulumi does.

    An encrypted value stays as `{"secure": ...}`.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _AsPulumi, MAX_DEPTH + 2  # The document and `config`.
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Refused(f"{path} is over {MAX_BYTES // 1024} KiB. Split the stack in two.")
        document = yaml.load(path.read_bytes())
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the stack's name.") from error
    except MaxDepthExceededError as error:
        where = f"more than {MAX_DEPTH} deep on line {error.problem_mark.line + 1}"
        raise Refused(f"{path} is nested {where}. Check its brackets.") from error
    except (YAMLError, ValueError) as error:
        raise Refused(f"{path} is not valid YAML: {_describe(error)}. Correct it.") from error

    config = document.get("config") if isinstance(document, dict) else None
    if not isinstance(config, dict):
        raise Refused(f"{path} has no settings. Put them under a top-level `config:` key.")
    # Pulumi passes over any other key in silence. One that only holds an anchor can be `x-...`.
    if outside := [str(k) for k in document if k not in PULUMI_KEYS and str(k)[:2] != "x-"]:
        raise Refused(
            f"{path} has {outside[0][:80]!r} outside `config:`, where it has no effect. Indent it."
        )
    refuse_oversized(config)

    full: dict[str, Any] = {}
    for key, value in config.items():
        name = str(key) if ":" in str(key) else f"{project}:{key}"
        if name in full:
            raise Refused(f"{path} sets {name} twice, once without its namespace. Remove one.")
        full[name] = value
    return full


def _describe(error: Exception) -> str:
    """The cause and its line, without the text around it, which may hold a secret."""
    cause = str(getattr(error, "problem", None) or error).partition(" with value")[0]
    mark = getattr(error, "problem_mark", None)
    return f"{cause} on line {mark.line + 1}" if mark else cause
