"""The registry's copy of the build cache, for a builder whose own store is new.

Exporting it takes longer than a warm build does, so it is written only when it is out of date.
"""

from collections.abc import Callable
from dataclasses import dataclass

from greenflag.clients.registry import Image, RegistryClient
from greenflag.runtime.steps.context import JobContext

LATEST = "build-latest"
SLOW_BUILD_SECONDS = 600
"""A build this long has made something that the kernel key does not cover, but is worth keeping."""


@dataclass(frozen=True)
class RegistryCache:
    registry: RegistryClient
    source: Image | None
    target: Image
    is_release: bool

    @classmethod
    def find(cls, job: JobContext, registry: RegistryClient, kernel_key: str) -> "RegistryCache":
        released = Image(job.plan.image("release-cache"), f"build-{kernel_key}")
        # Any branch can write the other repository, so a release takes nothing from it.
        own = [] if job.on_release_branch else [Image(job.plan.image("cache"), released.reference)]
        sources = [*own, released, released.at(LATEST)]
        return cls(registry, next(filter(registry.digest, sources), None), sources[0], not own)

    @property
    def import_options(self) -> list[str]:
        return [f"--cache-from=type=registry,ref={self.source}"] if self.source else []

    def is_stale(self, build_seconds: float) -> bool:
        has_kernels = self.source and self.source.reference == self.target.reference
        return not has_kernels or build_seconds > SLOW_BUILD_SECONDS

    def update(self, candidate: Image, export: Callable[[str], None]) -> None:
        """`export` runs the build again, with the cache destination that it is given."""
        # BuildKit would upload the candidate's layers a second time. A copy mounts them.
        self.registry.copy(candidate, self.target.at(candidate.reference))
        # Some registries refuse BuildKit's own kind of cache manifest.
        export(f"type=registry,ref={self.target},mode=max,image-manifest=true")
        if self.is_release:
            self.registry.copy(self.target, self.target.at(LATEST))
