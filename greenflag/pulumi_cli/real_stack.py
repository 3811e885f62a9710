"""A stack in the user's own backend, read through the Pulumi CLI."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from greenflag.errors import Refused
from greenflag.pulumi_cli.binary import find_pulumi


@dataclass(frozen=True)
class RealStack:
    folder: Path
    name: str | None
    """None for the selected one."""

    def run(self, *args: str) -> subprocess.CompletedProcess[str]:
        chosen = ["--stack", self.name] if self.name else []
        return subprocess.run(
            [find_pulumi(), *args, *chosen, "--non-interactive", "--color=never"],
            cwd=self.folder,
            # It allows --event-log, which is how Pulumi's own Automation API reads a run.
            env={**os.environ, "PULUMI_DEBUG_COMMANDS": "true"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )

    def outputs(self) -> dict[str, Any]:
        """Empty before the first `up`."""
        return self._read("stack", "output")

    def config(self, file: Path) -> dict[str, Any]:
        """By full key, decrypted, with maps as JSON text: as the program gets it."""
        entries = self._read("config", "--config-file", str(file.resolve()))
        return {key: entry["value"] for key, entry in entries.items()}

    def _read(self, *args: str) -> dict[str, Any]:
        done = self.run(*args, "--json", "--show-secrets")
        if done.returncode:
            cause = " ".join(done.stderr.split()).removeprefix("error: ")
            raise Refused(
                f"Pulumi cannot read the stack: {cause}. "
                "Run `pulumi login` with your backend, and `pulumi stack init` for a new stack."
            )
        return dict(json.loads(done.stdout))
