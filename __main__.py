"""The Pulumi program: one pipeline, built from the stack's settings."""

import pulumi

from greenflag.components import Pipeline, PipelineArgs, require_policy_pack

require_policy_pack()
pipeline = Pipeline("pipeline", PipelineArgs.from_config())

for name, value in pipeline.outputs.items():
    pulumi.export(name, value)
