"""The Pulumi components. `Pipeline` builds a whole stack from its settings; the rest work alone.

Each name is imported on first use, so a program loads only the provider SDKs that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from greenflag.components.gcp.engine_registry import EngineRegistry, EngineRegistryArgs
    from greenflag.components.gcp.gpu_node_pool import GpuNodePool, GpuNodePoolArgs
    from greenflag.components.github.workflow_file import WorkflowFile, WorkflowFileArgs
    from greenflag.components.pipeline.guards import require_policy_pack
    from greenflag.components.pipeline.pipeline import Pipeline, PipelineArgs
    from greenflag.settings.pools import Sharing

__all__ = [
    "EngineRegistry",
    "EngineRegistryArgs",
    "GpuNodePool",
    "GpuNodePoolArgs",
    "Pipeline",
    "PipelineArgs",
    "Sharing",
    "WorkflowFile",
    "WorkflowFileArgs",
    "require_policy_pack",
]

_NAMES_BY_MODULE = {
    "components.gcp.engine_registry": ("EngineRegistry", "EngineRegistryArgs"),
    "components.gcp.gpu_node_pool": ("GpuNodePool", "GpuNodePoolArgs"),
    "components.github.workflow_file": ("WorkflowFile", "WorkflowFileArgs"),
    "components.pipeline.guards": ("require_policy_pack",),
    "components.pipeline.pipeline": ("Pipeline", "PipelineArgs"),
    "settings.pools": ("Sharing",),
}

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"greenflag.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
