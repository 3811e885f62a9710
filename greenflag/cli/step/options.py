"""What every step's command shares: the plan, and saying whose fault a failure is."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from greenflag.contract.plan import DIGEST, PLAN, Plan
from greenflag.errors import GreenflagError, UserError
from greenflag.runtime.steps.context import JobContext

OUTCOMES = {1: "fail", 3: "inconclusive", 4: "runner-fault"}


def as_digest(text: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", text):
        raise ValueError("give sha256: and 64 hex digits.")
    return text


digest_option = click.option(
    "--digest",
    type=as_digest,
    metavar="DIGEST",
    envvar=DIGEST,
    show_envvar=True,
    required=True,
    help="The image's digest.",
)
verdict_option = click.option(
    "--verdict",
    "verdicts",
    type=as_digest,
    metavar="DIGEST",
    multiple=True,
    help="By hand: the `verdict` that `step check` printed. One for each check.",
)


def pass_job(step: Callable[..., None]) -> Callable[..., None]:
    """Gives the step its Job. A failure says whose fault it is in the output `outcome`."""

    @click.option(
        "--plan",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help=f"The engine's workflow file, or its plan as JSON. By default ${PLAN}.",
    )
    @functools.wraps(step)
    def command(plan: Path | None, **options: Any) -> None:
        job = JobContext(_read(plan))
        try:
            step(job, **options)
        except GreenflagError as error:
            if job.event:
                job.output(outcome=OUTCOMES[error.exit_code], attempt=job.attempt)
            raise

    return command


def _read(path: Path | None) -> Plan:
    if path is None and PLAN not in os.environ:
        raise click.UsageError("Give --plan .github/workflows/greenflag-STACK-ENGINE.yml")
    try:
        return Plan.model_validate_json(_plan_in(path) if path else os.environ[PLAN])
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"The plan cannot be read ({'.'.join(map(str, first['loc']))}: {first['msg']}). "
            "If this branch's workflow file is older than the stack's, merge the release branch."
        ) from error


def _plan_in(path: Path) -> str | bytes:
    if path.suffix == ".json":
        return path.read_bytes()
    import yaml  # Only by hand, so that jobs do not pay for the import.

    try:
        return str(yaml.safe_load(path.read_bytes())["env"][PLAN])
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not a workflow that greenflag wrote: no env.{PLAN}.") from error
