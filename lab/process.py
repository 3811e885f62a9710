"""Running programs and waiting for conditions, with errors that say what happened."""

import shlex
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
PATIENCE = 400
"""Seconds. Far above any real wait, so that a busy machine fails nothing."""


class LabError(Exception):
    """The lab failed, or what it waited for did not happen."""


def run(*command: str | Path, **options: Any) -> str:
    """Runs a program and returns its output. Raises LabError, with the output, if it fails."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        output = (done.stdout + done.stderr)[-6000:]
        raise LabError(f"{shlex.join(map(str, command))} exited {done.returncode}:\n{output}")
    return str(done.stdout).strip()


def wait_for(
    what: str, condition: Callable[[], T | None], seconds: float = PATIENCE, every: float = 0.2
) -> T:
    """Polls `condition` and returns its first true value. A LabError from it counts as false."""
    deadline, last = time.monotonic() + seconds, ""
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except LabError as error:
            last = f" Last: {error}"
        time.sleep(every)
    raise LabError(f"Waited {seconds:.0f} s for {what}.{last}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
