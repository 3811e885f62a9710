"""The Docker command line. Steps use it, and not the API, so that the pod's GPU shim applies."""

import os
import subprocess
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Timer

from greenflag.errors import RunnerFault

TAIL_LINES = 60
MAX_LINE = 4096
DAMAGED_STORE = r"snapshot \S+ does not exist|content digest \S+ not found"


class DockerError(RunnerFault):
    """A Docker command failed, or did not end in time."""


@dataclass(frozen=True)
class Finished:
    code: int
    tail: str


@dataclass(frozen=True)
class Docker:
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)

    def run(self, *arguments: str, timeout: float = 120) -> str:
        """The command's standard output."""
        with self._start(arguments, subprocess.PIPE) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired as error:
                raise DockerError(f"docker {arguments[0]} took over {timeout:g} s") from error
            finally:
                process.kill()
        if process.returncode:
            raise DockerError(f"docker {arguments[0]} failed: {errors.strip()[-2000:]}")
        return output

    def stream(
        self, *arguments: str, timeout: float | None = None, echo: bool = True, omit: str = ""
    ) -> Finished:
        """Copies both outputs to the log as they come. The caller decides whose fault it was.

        Lines that hold `omit` are left out of the tail.
        """
        tail: deque[str] = deque(maxlen=TAIL_LINES)
        with self._start(arguments, subprocess.STDOUT) as process:
            assert process.stdout
            deadline = Timer(timeout or 0, process.kill)
            if timeout is not None:
                deadline.start()
            try:
                while line := process.stdout.readline(MAX_LINE):
                    if not (omit and omit in line):
                        tail.append(line)
                    if echo:
                        print(quoted(line), flush=True)
                return Finished(process.wait(), "".join(tail))
            finally:
                deadline.cancel()
                process.terminate()

    def _start(self, arguments: tuple[str, ...], stderr: int) -> subprocess.Popen[str]:
        try:
            return subprocess.Popen(
                ["docker", *arguments],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                encoding="utf-8",
                errors="replace",
            )
        except FileNotFoundError as error:
            raise DockerError("This step needs the docker command on PATH.") from error


def quoted(output: str) -> str:
    """Another program's output, in a form that GitHub's runner cannot take for a command."""
    return "\n".join(f"| {line}".replace("##[", "## [") for line in output.splitlines())
