"""Reading a stack's settings file, for commands that run outside the Pulumi engine."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from greenflag.errors import Refused
from greenflag.settings.bounds import refuse_oversized

MAX_FILE_BYTES = 512 * 1024


def read_stack_file(path: Path, project: str = "greenflag") -> dict[str, Any]:
    """The mapping under `config:`, with bare keys put in the project's namespace, as Pulumi does.

    An encrypted value stays as `{"secure": ...}`.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Refused(f"{path} is over {MAX_FILE_BYTES // 1024} KiB. Split the stack in two.")
        document = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the stack's name.") from error
    except RecursionError as error:
        raise Refused(f"{path} is nested too deeply. Check its brackets.") from error
    except (YAMLError, ValueError) as error:
        raise Refused(f"{path} is not valid YAML: {_describe(error)}. Correct it.") from error

    config = document.get("config") if isinstance(document, dict) else None
    if not isinstance(config, dict):
        raise Refused(f"{path} has no settings. Put them under a top-level `config:` key.")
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
