"""The build step: from a checkout to a candidate image in the registry."""

from greenflag.runtime.steps.build.buildx import build_step

__all__ = ["build_step"]
