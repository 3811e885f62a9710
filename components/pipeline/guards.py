"""Enforces the limits in the program itself, since an update can be run with no policy pack."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import pulumi

from greenflag.clients.pulumi_cli.invocation import Invocation
from greenflag.errors import UserError
from greenflag.settings.problems import SettingsError
from greenflag.settings.stack import Settings
from greenflag.stack.validation.rules import limits

PIPELINE_TYPE = "greenflag:index:Pipeline"

_in_pipeline = ContextVar("in_pipeline", default=False)


def check_limits(settings: Settings) -> None:
    """Ends the program if this update could take the stack over a GPU limit or its cost ceiling."""
    if problems := list(limits.problems(settings)):
        raise pulumi.RunError(str(SettingsError(problems)))
    _check_partial_update(settings)


def _check_partial_update(settings: Settings) -> None:
    """Ends the program if `--target` or `--exclude` could leave the stack over a limit."""
    invocation = Invocation.current()
    if not invocation or not invocation.is_partial:
        return
    # Only a partial update needs these, and they would slow the start of every other run.
    from greenflag.audit.inventory import Inventory
    from greenflag.audit.partial_update import worst_case
    from greenflag.audit.state import state_resources

    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    try:
        entries = invocation.lasting_state(stack)
    except UserError as error:
        raise pulumi.RunError(str(error)) from None
    state = Inventory(each for each in state_resources(entries) if PIPELINE_TYPE in each.urn)
    if problems := list(limits.excesses(settings, worst_case(settings, state))):
        raise pulumi.RunError(
            "This update is partial, so what it does not target stays as the state has it. "
            "Run it without --target and --exclude, or also target what shrinks or goes. "
            "As it is, it could leave:\n" + "\n".join(f"  {each.message}" for each in problems)
        )


def require_policy_pack() -> None:
    """Makes `pulumi up` with no policy pack refuse each resource that no `Pipeline` declares.

    A `Pipeline` checks its own limits, and only the pack can check anything else. Call this before
    the program declares a resource.
    """
    invocation = Invocation.current()
    if invocation and invocation.is_update and not invocation.policy_packs:
        pulumi.runtime.register_stack_transformation(_refuse_outside_pipeline)


@contextmanager
def declaring_pipeline() -> Iterator[None]:
    """Marks the resources declared in the block as a `Pipeline`'s own, which need no pack.

    Their parent does not tell, since a program can make its own node pool a child of the cluster.
    """
    token = _in_pipeline.set(True)
    try:
        yield
    finally:
        _in_pipeline.reset(token)


def _refuse_outside_pipeline(args: pulumi.ResourceTransformationArgs) -> None:
    # Pulumi's own types, such as providers, create nothing.
    if not _in_pipeline.get() and not args.type_.startswith("pulumi:"):
        raise pulumi.RunError(
            f"{args.name} is no part of the pipeline, so only the policy pack can hold it to the "
            "limits and rules. Run `pulumi up --policy-pack policies`."
        )
