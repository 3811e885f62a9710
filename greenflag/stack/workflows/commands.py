"""`greenflag step` commands as workflow steps, with the secrets and variables that each may see."""

from collections.abc import Mapping

from greenflag.contract.plan import Plan
from greenflag.contract.variables import DIGEST, IDENTITY_PROVIDER, NEEDS, REGISTRY_PASSWORD
from greenflag.names import Names
from greenflag.stack.workflows.model import Permissions, Step, expression

ALL_NEEDS = {NEEDS: expression("toJSON(needs)")}
GITHUB_TOKEN = {"GITHUB_TOKEN": expression("github.token")}


def stored_name(names: Names, engine: str, variable: str) -> str:
    """The Actions secret or variable that reaches steps as `variable`."""
    return names.variable(engine, variable.removeprefix("GREENFLAG_"))


def secret(plan: Plan, variable: str) -> dict[str, str]:
    """Empty in the job if the stack has no such secret."""
    return {variable: expression(f"secrets.{stored_name(plan.names, plan.engine, variable)}")}


def stored(plan: Plan, variable: str) -> dict[str, str]:
    return {variable: expression(f"vars.{stored_name(plan.names, plan.engine, variable)}")}


def login(plan: Plan) -> dict[str, str]:
    if plan.service_accounts:
        return stored(plan, IDENTITY_PROVIDER)
    return secret(plan, REGISTRY_PASSWORD)


def login_permissions(plan: Plan) -> Permissions:
    return {"id-token": "write"} if plan.service_accounts else {}


def command(name: str, words: str, env: Mapping[str, str], digest: str | None = None) -> Step:
    """A step whose id is the first of `words`. `digest` says where the image's digest is."""
    if digest:
        env = {DIGEST: expression(digest), **env}
    # With exec, a cancellation's signal reaches the command and not just its shell.
    return Step(name=name, id=words.split()[0], env=env, run=f"exec greenflag step {words}")


def outputs(step: str, *names: str) -> dict[str, str]:
    return {name: expression(f"steps.{step}.outputs.{name}") for name in names}
