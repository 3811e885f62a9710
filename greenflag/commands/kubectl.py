"""A site's namespace, through the user's own kubectl, which knows every way to sign in."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from greenflag.errors import RunnerFault
from greenflag.stack.fleet.topology import RunnerNamespace

TIMEOUT_SECONDS = 120
"""For the whole command: `--request-timeout` does not cover a sign-in plugin that hangs."""


class KubectlError(RunnerFault):
    """The cluster refused a call, or could not be reached."""


@dataclass(frozen=True)
class Kubectl:
    flags: tuple[str, ...]

    def run(self, *args: str, stdin: str = "") -> str:
        command = ["kubectl", *self.flags, "--request-timeout=20s", *args]
        try:
            done = subprocess.run(
                command,
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError as error:
            raise KubectlError("kubectl is not on the PATH. Install it.") from error
        except OSError as error:
            raise KubectlError(f"kubectl cannot be run: {error.strerror}.") from error
        except subprocess.TimeoutExpired as error:
            raise KubectlError(f"kubectl did not end within {TIMEOUT_SECONDS} s.") from error
        if done.returncode:
            # A failure to connect is logged several times before the line meant for a person.
            raise KubectlError((done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2])
        return done.stdout

    def items(self, kind: str, selector: str = "") -> list[Any]:
        listing = self.run("get", kind, f"--selector={selector}", "--output=json")
        try:
            return list(json.loads(listing)["items"])
        except (ValueError, KeyError, TypeError) as error:
            raise KubectlError(f"kubectl printed no list of {kind}.") from error


@contextmanager
def kubectl_for(site: RunnerNamespace, kubeconfig: str | None) -> Iterator[Kubectl]:
    """`kubeconfig` is the stack's output of that name. Only its own cluster needs it."""
    namespace = f"--namespace={site.namespace}"
    if site.context:
        yield Kubectl((f"--context={site.context}", namespace))
        return
    if not kubeconfig:
        raise KubectlError("The stack has no cluster yet. Run `pulumi up`.")
    with TemporaryDirectory(prefix="greenflag-") as folder:
        path = Path(folder, "kubeconfig")
        path.write_text(kubeconfig)
        yield Kubectl((f"--kubeconfig={path}", namespace))
