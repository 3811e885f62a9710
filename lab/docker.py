"""A real Docker daemon in a sandbox, and the client that talks to it."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.cache import PROGRAMS
from lab.debian import root_archive
from lab.process import run, wait_for
from lab.registry import Registry
from lab.sandbox import Sandbox

BASE_PACKAGES = ("python3",)


@dataclass(frozen=True)
class Docker:
    box: Sandbox

    @property
    def env(self) -> dict[str, str]:
        """Points `docker` at this daemon, with logins of its own."""
        return {
            "DOCKER_HOST": f"unix://{self.box.path('/run/docker.sock')}",
            "DOCKER_CONFIG": str(self.box.path("/client")),
            "PATH": f"{self.box.path('/client/bin')}{os.pathsep}{os.environ['PATH']}",
        }

    def __call__(self, *arguments: str | Path, **options: Any) -> str:
        return run("docker", *arguments, env={**os.environ, **self.env}, **options)

    def login(self, registry: Registry) -> None:
        login = ("login", "--username", registry.username, "--password-stdin", registry.address)
        self(*login, input=registry.password)

    def import_root(self, tag: str, archive: Path) -> str:
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        self("import", "--change", path, archive, tag)
        return tag

    def base_image(self, tag: str, *packages: str) -> str:
        """Imports an image of Debian with python3 and `packages`."""
        return self.import_root(tag, root_archive(*BASE_PACKAGES, *packages))


def start_docker(box: Sandbox, settings: Mapping[str, object] = {}) -> Docker:
    """Starts dockerd in the sandbox, with `settings` in its daemon.json."""
    config = {"features": {"containerd-snapshotter": True, "cdi": True}, **settings}
    box.write("/etc/docker/daemon.json", json.dumps(config))
    for link in ("bin/docker", "cli-plugins/docker-buildx"):
        path = box.path(f"/client/{link}")
        path.parent.mkdir(parents=True)
        path.symlink_to(PROGRAMS / path.name)
    box.start("dockerd", "dockerd")
    docker = Docker(box)
    wait_for("dockerd", lambda: docker("version"), 60)
    return docker
