"""Declares the workflows of a stack from its settings: one for each engine, and the stack's own."""

from collections.abc import Mapping

import pulumi

from greenflag.components.gcp.ci_identity import CiIdentityArgs
from greenflag.components.github.fork import ActionsValue, Fork, ForkArgs
from greenflag.components.github.stack_ci import StackCi, StackCiArgs
from greenflag.components.github.workflow_file import WorkflowFileArgs, runs_url
from greenflag.components.pipeline.secrets import Secrets
from greenflag.contract import variables
from greenflag.contract.registry import ExternalRegistry, registry_of
from greenflag.names import slug
from greenflag.settings.ci import Ci
from greenflag.settings.stack import Settings
from greenflag.stack.workflows.commands import stored_name
from greenflag.stack.workflows.engine import DEPLOYED, engine_workflow
from greenflag.stack.workflows.stack_ci import CiNames, stack_workflow


def declare_fork(
    name: str,
    settings: Settings,
    key: str,
    secrets: Secrets,
    *,
    runner_image: pulumi.Input[str],
    base_image: pulumi.Input[str] | None = None,
    identity_provider: pulumi.Input[str] | None = None,
    opts: pulumi.ResourceOptions | None = None,
) -> Fork:
    """Declares the workflow of the engine `key`, with the secrets and variables that it reads."""
    engine = settings.engines[key]
    needs_password = isinstance(registry_of(settings), ExternalRegistry)
    secret_values = {
        variables.REGISTRY_PASSWORD: secrets.registry_password if needs_password else None,
        variables.HUB_TOKEN: secrets.hub_token,
        variables.WEBHOOK_URL: secrets.webhook_url,
        **{variables.token_variable(token): secrets.tokens[token] for token in engine.tokens},
    }
    variable_values = {
        variables.IDENTITY_PROVIDER: identity_provider,
        variables.BASE_IMAGE: base_image,
        variables.RUNNER_IMAGE: runner_image if engine.build_on else None,
        DEPLOYED: "true" if engine.delivery == "pull-request" else None,
    }
    workflow = WorkflowFileArgs(
        owner=settings.owner,
        repository=settings.repository_name(engine.repository),
        path=settings.names.workflow_path(key),
        content=engine_workflow(settings, key).render(),
        branch=engine.release_branch,
        delivery=engine.delivery,
        # The path holds the stack's name, so a file that is there is this stack's own.
        overwrite=True,
    )
    args = ForkArgs(
        workflow=workflow,
        secrets=_actions_values(settings, key, secret_values),
        variables=_actions_values(settings, key, variable_values),
    )
    return Fork(name, args, opts)


def engine_runs_url(settings: Settings, key: str) -> str:
    """Returns the URL of the page that lists the runs of an engine's workflow."""
    repository = settings.repository_name(settings.engines[key].repository)
    return runs_url(settings.owner, repository, settings.names.workflow_path(key))


def declare_stack_ci(
    name: str, settings: Settings, ci: Ci, repository_id: int, opts: pulumi.ResourceOptions
) -> StackCi:
    """Declares the workflow that previews and deploys the stack itself."""
    names = CiNames(settings.names)
    identity = CiIdentityArgs(
        names=names,
        project=str(settings.project),
        repository_id=repository_id,
        state_bucket=ci.bucket,
        secrets_key=ci.key.removeprefix("gcpkms://"),
        branch=ci.branch,
    )
    workflow = WorkflowFileArgs(
        owner=settings.owner,
        repository=settings.repository_name(ci.repository),
        path=names.workflow_path,
        content=stack_workflow(settings, ci, pulumi.get_stack()).render(),
        branch=ci.branch,
        delivery=ci.delivery,
        # A direct commit must not start a deployment in the middle of this one.
        message=f"Update {names.workflow_path} [skip ci]" if ci.delivery == "commit" else None,
        overwrite=True,
    )
    return StackCi(name, StackCiArgs(identity=identity, workflow=workflow), opts)


def _actions_values(
    settings: Settings, key: str, values: Mapping[str, pulumi.Input[str] | None]
) -> dict[str, ActionsValue]:
    """Gives each value that is set its names in Pulumi and on GitHub, from its name in a job."""
    return {
        slug(variable.removeprefix("GREENFLAG_")): ActionsValue(
            stored_name(settings.names, key, variable), value
        )
        for variable, value in values.items()
        if value is not None
    }
