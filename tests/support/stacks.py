"""The repository's own stacks, as starting points for tests."""

from copy import deepcopy
from functools import cache
from pathlib import Path

from greenflag.settings.reading.stack_file import read_stack_file
from greenflag.stack.validation.parse import parse_settings

ROOT = Path(__file__).resolve().parents[2]
STACK_FILES = {
    "prod": ROOT / "Pulumi.prod.yaml",
    "dev": ROOT / "Pulumi.dev.yaml",
    "namespace": ROOT / "examples/namespace/Pulumi.namespace.yaml",
}
_read = cache(read_stack_file)


def stack_config(stack="prod", **overrides):
    """A fresh copy of a stack's config. `pools={...}` replaces greenflag:pools; None removes it."""
    config = deepcopy(_read(STACK_FILES[stack]))
    config.update({key if ":" in key else f"greenflag:{key}": v for key, v in overrides.items()})
    return {key: value for key, value in config.items() if value is not None}


def stack_settings(stack="prod", **overrides):
    return parse_settings(stack_config(stack, **overrides), stack)
