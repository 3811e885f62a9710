"""The registry's copy of the build cache, for a builder whose own store is new.

Exporting it takes longer than a warm build does, so it is written only when it is out of date.
"""

from collections.abc import Callable
from dataclasses import dataclass

from greenflag.clients.registry import Image, RegistryClient
from greenflag.contract.images import LATEST_BUILD_CACHE
from greenflag.runtime.steps.context import JobContext

SLOW_BUILD_SECONDS = 600
"""A build this long has made something that the kernel key does not cover, but is worth keeping."""


@dataclass(frozen=True)
class RegistryCache:
    """The cache that a build imports, and the one that it exports to."""

    registry: RegistryClient
    source: Image | None
    target: Image
    is_release: bool

    @classmethod
    def find(cls, job: JobContext, registry: RegistryClient, kernel_key: str) -> "RegistryCache":
        """Picks the best cache that exists: one with the same kernels, or else the latest."""
        released = Image(job.plan.image("release-cache"), f"build-{kernel_key}")
        # Any branch can write the other repository, so a release takes nothing from it.
        sources = [released, released.at(LATEST_BUILD_CACHE)]
        if not job.on_release_branch:
            sources.insert(0, Image(job.plan.image("cache"), released.reference))
        return cls(
            registry=registry,
            source=next(filter(registry.digest, sources), None),
            target=sources[0],
            is_release=job.on_release_branch,
        )

    @property
    def import_options(self) -> list[str]:
        return [f"--cache-from=type=registry,ref={self.source}"] if self.source else []

    def is_stale(self, build_seconds: float) -> bool:
        has_kernels = self.source and self.source.reference == self.target.reference
        return not has_kernels or build_seconds > SLOW_BUILD_SECONDS

    def update(self, candidate: Image, export: Callable[[str], None]) -> None:
        """Writes the cache. `export` reruns the build with the given cache destination."""
        # BuildKit would upload the candidate's layers a second time. A copy mounts them.
        self.registry.copy(candidate, self.target.at(candidate.reference))
        # Some registries refuse BuildKit's own kind of cache manifest.
        export(f"type=registry,ref={self.target},mode=max,image-manifest=true")
        if self.is_release:
            self.registry.copy(self.target, self.target.at(LATEST_BUILD_CACHE))
