"""A stack in the user's own backend, read through the Pulumi CLI."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from greenflag.clients.pulumi_cli.binary import find_pulumi
from greenflag.errors import UserError

READ_SECONDS = 120
"""The longest that reading a stack may take. A preview has no such limit."""


def is_stack_reference(text: str) -> bool:
    """Whether it has the form `stack`, `organization/stack` or `organization/project/stack`."""
    well_formed = re.fullmatch(r"([^/\s]+/){0,2}[A-Za-z0-9_.-]{1,100}", text)
    # A name of dots alone would be another folder in a rehearsal's output path.
    return bool(well_formed and short_name(text).strip("."))


def short_name(stack: str) -> str:
    """The name without its organisation and project, as the program and the stack file have it."""
    return stack.rpartition("/")[2]


@dataclass(frozen=True)
class RealStack:
    folder: Path
    name: str | None
    """None for the selected one."""

    def run(self, *args: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
        chosen = ["--stack", self.name] if self.name else []
        return subprocess.run(
            [find_pulumi(), *args, *chosen, "--non-interactive", "--color=never"],
            cwd=self.folder,
            env={
                **os.environ,
                # It allows --event-log, which is how Pulumi's own Automation API reads a run.
                "PULUMI_DEBUG_COMMANDS": "true",
                # Its notice would end up in our error messages.
                "PULUMI_SKIP_UPDATE_CHECK": "true",
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )

    def selected(self) -> str:
        """The stack that Pulumi would act on, qualified as far as its backend needs."""
        try:
            return self._read("stack", "--show-name").strip()
        except UserError as error:
            raise UserError(f"Pulumi did not name a selected stack: {error}.") from error

    def resources(self) -> list[dict[str, Any]]:
        """The entries of its state, with secrets sealed. Empty before the first `up`."""
        deployment = self._json("stack", "export").get("deployment") or {}
        return deployment.get("resources") or []

    def outputs(self) -> dict[str, Any]:
        """Empty before the first `up`."""
        return self._json("stack", "output", "--json", "--show-secrets")

    def config(self, file: Path) -> dict[str, Any]:
        """By full key, decrypted, with maps as JSON text: as the program gets it."""
        path = str(file.resolve())
        entries = self._json("config", "--config-file", path, "--json", "--show-secrets")
        return {key: entry["value"] for key, entry in entries.items()}

    def _json(self, *args: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._read(*args)))
        except (UserError, ValueError, TypeError) as error:
            raise UserError(
                f"Pulumi cannot read the stack: {error}. "
                "Run `pulumi login` with your backend, and `pulumi stack init` for a new stack."
            ) from error

    def _read(self, *args: str) -> str:
        """Returns the output. Raises UserError with the cause alone, for the caller to explain."""
        try:
            done = self.run(*args, timeout=READ_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise UserError(f"it gave no answer in {READ_SECONDS} seconds") from error
        except OSError as error:
            raise UserError(f"it cannot be started: {error.strerror}") from error
        if done.returncode:
            raise UserError(" ".join(done.stderr.split()).removeprefix("error: ").removesuffix("."))
        return done.stdout
