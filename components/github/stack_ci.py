"""The stack's own repository: its identities, a guarded environment, then its workflow."""

from dataclasses import dataclass

import pulumi
import pulumi_github as github

from greenflag.components.gcp.ci_identity import CiIdentity, CiIdentityArgs
from greenflag.components.github.workflow_file import WorkflowFile, WorkflowFileArgs
from greenflag.settings.ci import Ci
from greenflag.settings.stack import Settings
from greenflag.stack.workflows.stack_ci import CiNames, stack_workflow


@dataclass(frozen=True)
class StackCiArgs:
    settings: Settings
    ci: Ci
    repository_id: int


class StackCi(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: StackCiArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:StackCi", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        settings, ci, own = args.settings, args.ci, CiNames(args.settings.names)
        repository = settings.repository_name(ci.repository)

        identity = CiIdentity(name, CiIdentityArgs(settings, ci, args.repository_id), child)
        variable = github.ActionsVariable(
            f"{name}-identity-provider",
            repository=repository,
            variable_name=own.identity_provider,
            value=identity.identity_provider,
            opts=child,
        )
        environment = github.RepositoryEnvironment(
            name,
            repository=repository,
            environment=own.environment,
            deployment_branch_policy={"protected_branches": False, "custom_branch_policies": True},
            opts=child,
        )
        only_this_branch = github.RepositoryEnvironmentDeploymentPolicy(
            name,
            repository=repository,
            environment=environment.environment,
            branch_pattern=ci.branch,
            opts=child,
        )
        file = WorkflowFile(
            f"{name}-workflow",
            WorkflowFileArgs(
                settings.owner,
                repository,
                ci.branch,
                own.workflow_path,
                stack_workflow(settings, ci, pulumi.get_stack()).render(),
                ci.delivery,
                [identity, variable, only_this_branch],
                # A direct commit must not start a deployment in the middle of this one.
                f"Update {own.workflow_path} [skip ci]" if ci.delivery == "commit" else None,
            ),
            child,
        )

        self.next_steps: list[pulumi.Input[str]] = [
            f"CI: in {repository}, set the secret {own.secret('preview', 'app-key')}, and in its "
            f"environment {own.environment} the secret {own.secret('deploy', 'app-key')}, once."
        ]
        if file.pull_request:
            self.next_steps.append(pulumi.Output.concat("CI: merge ", file.pull_request))
        self.register_outputs({"pullRequest": file.pull_request})
