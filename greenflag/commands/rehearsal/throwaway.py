"""Values for secrets, so that a rehearsal needs no real one and never decrypts any."""

import json
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from greenflag.settings.bounds import is_ciphertext, walk

OPTIONAL = ("hubToken", "webhookUrl")
"""Rehearsed even when they are not set, so that the resources that hold them are too."""


def replace_secrets(
    config: Mapping[str, Any], wanted: Iterable[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """`config` without its encrypted values, and throwaway ones by their paths.

    `wanted` are paths under `greenflag:` that get a value too.
    """
    paths = [f"greenflag:{path}" for path in wanted]
    for key, value in config.items():
        found = (location for location, item in walk(value, (key,)) if is_ciphertext(item))
        paths += [key + "".join(f"[{json.dumps(step)}]" for step in steps) for _, *steps in found]
    return _emptied(dict(config)), {path: _value(path) for path in paths}


def rsa_key() -> str:
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(
        serialization.Encoding.PEM, form, serialization.NoEncryption()
    ).decode()


def _emptied(value: Any) -> Any:
    if is_ciphertext(value):
        return ""
    if isinstance(value, dict):
        return {key: _emptied(item) for key, item in value.items()}
    return [_emptied(item) for item in value] if isinstance(value, list) else value


def _value(path: str) -> str:
    if path == "greenflag:githubAppKey":
        return rsa_key()
    token = f"throwaway-{secrets.token_hex(8)}"
    return f"https://chat.invalid/{token}" if path == "greenflag:webhookUrl" else token
