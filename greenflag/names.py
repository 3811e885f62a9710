"""Every name that a stack gives to something outside it.

Each holds the stack's name, so that two stacks can share a project and an organisation. Changing a
formula here replaces resources, so treat them as a public interface.
"""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

Repository = Literal["candidates", "cache", "release-cache", "releases"]
Identity = Literal["build", "release-build", "check", "release"]


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def fit(name: str, limit: int) -> str:
    """`name`, or when it is too long, its start and a hash of the whole."""
    if len(name) <= limit:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{name[: limit - len(digest) - 1].rstrip('-')}-{digest}"


@dataclass(frozen=True)
class Names:
    stack: str

    def of(self, *parts: str, limit: int = 63) -> str:
        return fit("-".join(("gf", self.stack, *parts)), limit)

    @property
    def cluster(self) -> str:
        return self.of(limit=40)

    def node_pool(self, pool: str) -> str:
        return self.of(pool, limit=40)

    def label(self, runner: str) -> str:
        """What `runs-on` says. It also names the scale set, which allows 45 characters."""
        return self.of(runner, limit=45)

    def builder_label(self, engine: str) -> str:
        return self.label(f"build-{engine}")

    @property
    def release_label(self) -> str:
        return self.label("release")

    @property
    def release_environment(self) -> str:
        """The GitHub environment whose OIDC claim sets the release job apart from the others."""
        return self.of("release")

    def repository(self, engine: str, kind: Repository) -> str:
        return self.of(engine, kind)

    def image(self, registry_url: str, engine: str, kind: Repository) -> str:
        return f"{registry_url}/{self.repository(engine, kind)}/{engine}"

    @property
    def support_repository(self) -> str:
        """Holds the runner, sidecar and base images."""
        return self.of("support")

    def service_account(self, engine: str, identity: Identity) -> str:
        # The identity comes first: engine `x-release` must not meet `x`'s release-build.
        return self.of(identity.replace("-", ""), engine, limit=30)

    def workflow_path(self, *parts: str) -> str:
        return f".github/workflows/{'-'.join(('greenflag', self.stack, *parts))}.yml"

    def variable(self, *parts: str) -> str:
        """The name of an Actions variable or secret."""
        return "_".join(("greenflag", self.stack, *parts)).upper().replace("-", "_")
