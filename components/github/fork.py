"""An engine's repository: the secrets and variables that its workflow reads, then the workflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi
import pulumi_github as github

from greenflag.components.github.workflow_file import WorkflowFile, WorkflowFileArgs
from greenflag.components.pipeline.secrets import Secrets
from greenflag.contract import plan
from greenflag.names import slug
from greenflag.settings.stack import Settings
from greenflag.stack.workflows.commands import stored_name
from greenflag.stack.workflows.engine import DEPLOYED, engine_workflow

Values = Mapping[str, pulumi.Input[str] | None]


@dataclass(frozen=True)
class ForkArgs:
    settings: Settings
    engine: str
    secrets: Secrets
    runner_image: pulumi.Input[str]
    base_image: pulumi.Input[str] | None = None
    identity_provider: pulumi.Input[str] | None = None
    after: Sequence[pulumi.Resource] = ()
    """The runners, and whatever else the first run needs."""


class Fork(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: ForkArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Fork", name, None, opts)
        settings, engine = args.settings, args.settings.engines[args.engine]
        repository = settings.repository_name(engine.repository)
        child = pulumi.ResourceOptions(parent=self)

        secrets = [
            github.ActionsSecret(
                logical, repository=repository, secret_name=stored, value=value, opts=child
            )
            for logical, stored, value in _named(name, args, _secrets(args))
        ]
        variables = [
            github.ActionsVariable(
                logical, repository=repository, variable_name=stored, value=value, opts=child
            )
            for logical, stored, value in _named(name, args, _variables(args))
        ]
        path = settings.names.workflow_path(args.engine)
        file = WorkflowFile(
            f"{name}-workflow",
            WorkflowFileArgs(
                settings.owner,
                repository,
                engine.release_branch,
                path,
                engine_workflow(settings, args.engine).render(),
                engine.delivery,
                [*secrets, *variables, *args.after],
            ),
            child,
        )
        runs = f"actions/workflows/{path.rpartition('/')[2]}"
        self.workflow_url = f"https://github.com/{settings.owner}/{repository}/{runs}"
        self.pull_request = file.pull_request
        self.register_outputs({"workflowUrl": self.workflow_url, "pullRequest": self.pull_request})


def _secrets(args: ForkArgs) -> Values:
    secrets, engine = args.secrets, args.settings.engines[args.engine]
    return {
        plan.REGISTRY_PASSWORD: secrets.registry_password if args.settings.registry else None,
        plan.HUB_TOKEN: secrets.hub_token,
        plan.WEBHOOK_URL: secrets.webhook_url,
        **{plan.token_variable(name): secrets.tokens[name] for name in engine.tokens},
    }


def _variables(args: ForkArgs) -> Values:
    engine = args.settings.engines[args.engine]
    return {
        plan.IDENTITY_PROVIDER: args.identity_provider,
        plan.BASE_IMAGE: args.base_image,
        plan.RUNNER_IMAGE: args.runner_image if engine.build_on else None,
        DEPLOYED: "true" if engine.delivery == "pull-request" else None,
    }


def _named(name: str, args: ForkArgs, values: Values) -> list[tuple[str, str, pulumi.Input[str]]]:
    """Each value that is set, after its names in Pulumi and on GitHub."""
    return [
        (
            f"{name}-{slug(variable.removeprefix('GREENFLAG_'))}",
            stored_name(args.settings.names, args.engine, variable),
            value,
        )
        for variable, value in values.items()
        if value is not None
    ]
