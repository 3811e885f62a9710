"""What an image does, apart from which commit it was built for."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from greenflag.contract.plan import COMMIT_LABEL


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def label(config: Mapping[str, Any], name: str) -> str | None:
    value: str | None = ((config.get("config") or {}).get("Labels") or {}).get(name)
    return value


def content_hash_of(config: Mapping[str, Any]) -> str:
    """Equal for images with the same layers and run settings. Labels and times do not count."""
    settings = {key: value for key, value in (config.get("config") or {}).items() if value}
    settings.pop("Labels", None)
    if commit := label(config, COMMIT_LABEL):  # SGLang and vLLM also put it in the environment.
        settings["Env"] = [each.replace(commit, "") for each in settings.get("Env", ())]
    return fingerprint(config["rootfs"]["diff_ids"], settings)
