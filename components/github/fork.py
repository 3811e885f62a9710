"""An engine's repository: the secrets and variables that its workflow reads, then the workflow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pulumi
import pulumi_github as github

from greenflag.components.arguments import child_options
from greenflag.components.github.workflow_file import WorkflowFile, WorkflowFileArgs


class ActionsValue(NamedTuple):
    """A secret or a variable of GitHub Actions."""

    name: str
    value: pulumi.Input[str]


@dataclass(frozen=True, kw_only=True)
class ForkArgs:
    """The arguments of `Fork`."""

    workflow: WorkflowFileArgs
    """Its repository also gets the secrets and variables."""
    secrets: Mapping[str, ActionsValue] = field(default_factory=dict)
    """By the suffix of the resource's logical name."""
    variables: Mapping[str, ActionsValue] = field(default_factory=dict)
    """By the suffix of the resource's logical name."""


class Fork(pulumi.ComponentResource):
    """A workflow with its secrets and variables. Put its runners in `depends_on`."""

    pull_request: pulumi.Output[str] | None
    """The URL of the pull request to merge, while there is one."""

    def __init__(
        self, name: str, args: ForkArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Fork", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        secrets = [
            github.ActionsSecret(
                f"{name}-{suffix}",
                repository=args.workflow.repository,
                secret_name=secret.name,
                value=secret.value,
                opts=child,
            )
            for suffix, secret in args.secrets.items()
        ]
        variables = [
            github.ActionsVariable(
                f"{name}-{suffix}",
                repository=args.workflow.repository,
                variable_name=variable.name,
                value=variable.value,
                opts=child,
            )
            for suffix, variable in args.variables.items()
        ]
        after_values = pulumi.ResourceOptions(depends_on=[*secrets, *variables])
        workflow = WorkflowFile(
            f"{name}-workflow", args.workflow, child_options(self, opts).merge(after_values)
        )
        self.pull_request = workflow.pull_request
        self.register_outputs({"pullRequest": self.pull_request})
