"""Runs programs on the user's machine, and copes with those that fail, hang or print garbage."""

import re
import subprocess

from packaging.version import Version

from greenflag.errors import UserError

TIMEOUT_SECONDS = 30


class ProgramError(UserError):
    """A program did not give the answer that it was asked for."""


def output_of(*command: str) -> str:
    """Returns the command's standard output. Errors never quote it, since it may be a token."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise ProgramError(f"it did not end within {TIMEOUT_SECONDS} s") from error
    except OSError as error:
        raise ProgramError(f"it cannot be run: {error.strerror}") from error
    if done.returncode:
        message = f"it exited with {done.returncode}"
        last_line = done.stderr.strip().rpartition("\n")[2][:200]
        raise ProgramError(f"{message}: {last_line}" if last_line else message)
    return done.stdout.strip()


def version_of(*command: str) -> Version:
    """Returns the version that the command prints, less a suffix such as `-alpha` or `+dfsg1`."""
    found = re.search(r"(?m)^v?([0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9})", output_of(*command))
    if not found:
        raise ProgramError("it printed no version")
    return Version(found[1])
