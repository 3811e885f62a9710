"""The Pulumi components. `Pipeline` connects all the others."""

from .pipeline import Pipeline, PipelineArgs

__all__ = ["Pipeline", "PipelineArgs"]
