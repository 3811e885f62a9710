"""The smoke step: checks, without a GPU, that a candidate was built from the job's commit."""

from greenflag.runtime.steps.smoke.verify import smoke_step

__all__ = ["smoke_step"]
