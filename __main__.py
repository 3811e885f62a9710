"""The stack: settings in, one pipeline, outputs out."""

import pulumi

from greenflag.components import Pipeline, PipelineArgs, require_policy_pack

require_policy_pack()
pipeline = Pipeline("pipeline", PipelineArgs.from_config())

for name, value in pipeline.outputs.items():
    pulumi.export(name, value)
