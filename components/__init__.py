"""The Pulumi components. `Pipeline` connects all the others."""

from greenflag.components.pipeline.guards import require_policy_pack
from greenflag.components.pipeline.pipeline import Pipeline, PipelineArgs

__all__ = ["Pipeline", "PipelineArgs", "require_policy_pack"]
