"""The registry's copy of the build cache, for a builder whose own store is new.

Exporting it takes longer than a warm build does, so it is written only when it is out of date.
"""

from dataclasses import dataclass

from greenflag.services.registry import Image, Registry
from greenflag.steps.context import Job

SLOW_BUILD_SECONDS = 600
"""A build this long has made something that the kernel key does not cover, but is worth keeping."""


@dataclass(frozen=True)
class RegistryCache:
    source: Image | None
    targets: tuple[Image, ...]
    current: bool
    """Whether `source` holds this commit's kernels."""

    @classmethod
    def find(cls, job: Job, registry: Registry, kernel_key: str) -> "RegistryCache":
        released = Image(job.plan.image("release-cache"), f"build-{kernel_key}")
        latest = released.at("build-latest")
        if job.on_release_branch:
            # Any branch can write the other repository, so a release takes nothing from it.
            sources, targets = [released, latest], [released, latest]
        else:
            own = Image(job.plan.image("cache"), released.reference)
            sources, targets = [own, released, latest], [own]
        source = next(filter(registry.digest, sources), None)
        return cls(source, tuple(targets), source not in (None, latest))

    @property
    def import_options(self) -> list[str]:
        return ["--cache-from", f"type=registry,ref={self.source}"] if self.source else []

    def export_options(self, build_seconds: float, compression: str) -> list[str]:
        if self.current and build_seconds < SLOW_BUILD_SECONDS:
            return []
        # Some registries refuse BuildKit's own kind of cache manifest.
        form = f"mode=max,image-manifest=true,{compression}"
        return [f"--cache-to=type=registry,ref={target},{form}" for target in self.targets]
