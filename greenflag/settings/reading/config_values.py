"""The forms that Pulumi gives to config values: ciphertexts, and JSON text."""

import json
from collections.abc import Mapping
from typing import Any

from greenflag.data import walk


def is_ciphertext(value: Any) -> bool:
    """Whether a value from a stack file is a Pulumi secret: `{secure: ...}`."""
    return isinstance(value, Mapping) and list(value) == ["secure"]


def is_encrypted(value: Any) -> bool:
    """Whether a value from a stack file is, or holds, one of Pulumi's ciphertexts."""
    return any(is_ciphertext(item) for _, item in walk(value))


def decoded(value: Any) -> Any:
    """Parses a map or list that Pulumi passes as JSON text. Any other value is left as it is."""
    try:
        is_json = isinstance(value, str) and value.lstrip().startswith(("{", "["))
        return json.loads(value) if is_json else value
    except (ValueError, RecursionError):
        return value
