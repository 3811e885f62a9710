"""The Pulumi components. `Pipeline` connects all the others."""

from .guards import require_policy_pack
from .pipeline import Pipeline, PipelineArgs

__all__ = ["Pipeline", "PipelineArgs", "require_policy_pack"]
