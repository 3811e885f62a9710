"""The model hub: which commit a revision means, and that commit's files."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import requests

from greenflag.clients import http
from greenflag.errors import RunnerFault, UserError

OTHER_FORMATS = ("original/", "metal/", "onnx/")
"""Second copies of the weights, which no serving engine reads."""


class Hub:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._url = (env.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        self._token = env.get("HF_TOKEN", "").strip()

    def resolve(self, model: str, revision: str | None) -> str:
        """A commit needs no call, so a pinned model that is cached works with the hub down."""
        revision = revision or "main"
        if re.fullmatch(r"[0-9a-f]{40}", revision):
            return revision
        try:
            reply = http.session().get(
                f"{self._url}/api/models/{quote(model)}/revision/{quote(revision, safe='')}",
                headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
                timeout=http.TIMEOUT,
            )
            reply.raise_for_status()
            return str(reply.json()["sha"])
        except requests.RequestException as error:
            raise _blame(model, revision, error) from error

    def download(self, model: str, commit: str, folder: Path) -> None:
        # Only a node's first job for a model pays for this import.
        from huggingface_hub import HfApi

        api = HfApi(self._url, token=self._token or False)
        left_out = [f"{prefix}*" for prefix in OTHER_FORMATS]
        try:
            listed = api.list_repo_files(model, revision=commit)
            api.snapshot_download(
                model, revision=commit, local_dir=folder, ignore_patterns=left_out
            )
        except Exception as error:  # Its HTTP and Xet layers share no base class.
            raise _blame(model, commit, error) from error
        # With the hub down, snapshot_download passes off a half-filled folder as the model.
        for name in listed:
            if not (name.startswith(OTHER_FORMATS) or (folder / name).exists()):
                raise RunnerFault(f"The model hub did not deliver {name} of {model}.")


def _blame(model: str, revision: str, error: Exception) -> UserError | RunnerFault:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return UserError(
            f"The model hub answered {status} for {model} at {revision}. Check the name and the "
            "revision. A private or gated model needs the secret greenflag:hubToken."
        )
    return RunnerFault(f"{model} could not be fetched from the model hub: {error}")
