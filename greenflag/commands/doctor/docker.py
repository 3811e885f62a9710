"""Checks the Docker daemon that Pulumi's provider would build the runner images with.

The provider ignores Docker contexts, so a daemon that `docker` reaches may be out of its reach.
"""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packaging.version import Version

from greenflag.commands.doctor.diagnosis import Diagnosis, ok, problem, warning
from greenflag.commands.doctor.programs import ProgramError, output_of, version_of

DEFAULT_SOCKETS = (
    "/var/run/docker.sock",
    "~/.docker/run/docker.sock",
    "~/.docker/desktop/docker.sock",
)
"""What the provider tries, in this order, without `docker:host` or DOCKER_HOST."""
TLS_KEYS = ("docker:certPath", "docker:certMaterial")
CONTAINERD_STORE = "io.containerd.snapshotter.v1"
CONTAINERD_STORE_FIXED = Version("27.5.0")
"""With that store, older daemons answer 403 to a build whose context is sent as an archive."""
WHY = "`pulumi up` builds the runner images with it"


def check_docker(config: Mapping[str, Any]) -> Diagnosis:
    """Looks for a daemon where the provider would, and checks that it can build."""
    if not shutil.which("docker"):
        return problem("docker", f"is not on the PATH, and {WHY}. Install Docker.")
    if any(key in config for key in TLS_KEYS):
        return warning("docker", "is not examined, since the stack sets its TLS keys.")
    named = config.get("docker:host") or os.environ.get("DOCKER_HOST")
    hosts = [named] if named else [f"unix://{Path(each).expanduser()}" for each in DEFAULT_SOCKETS]
    failures = []
    for host in hosts:
        try:
            return _check_daemon(host)
        except ProgramError as error:
            failures.append(error)
    if not named and (host := _context_host()):
        return problem(
            "docker",
            "answers only through a Docker context, which Pulumi ignores. "
            f"Run: export DOCKER_HOST={shlex.quote(host)}",
        )
    return problem(
        "docker", f"its daemon does not answer at {hosts[0]} ({failures[0]}), and {WHY}. Start it."
    )


def _check_daemon(host: str) -> Diagnosis:
    docker = ("docker", f"--host={host}")
    version = version_of(*docker, "version", "--format={{.Server.Version}}")
    if version < CONTAINERD_STORE_FIXED and CONTAINERD_STORE in output_of(*docker, "info"):
        return problem(
            "docker",
            f"is {version} with the containerd image store, which fails Pulumi's builds. "
            f"Upgrade it to {CONTAINERD_STORE_FIXED} or later, or turn that store off.",
        )
    return ok("docker", f"{version} at {host}")


def _context_host() -> str | None:
    """Returns the address of the current context's daemon, if that daemon answers."""
    try:
        version_of("docker", "version", "--format={{.Server.Version}}")
        return output_of("docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}")
    except ProgramError:
        return None
