import click

from greenflag.cli.step.options import pass_job
from greenflag.runtime.steps.context import Job
from greenflag.runtime.steps.gpu.wake import wake


@click.command()
@click.argument("name")
@pass_job
def command(job: Job, name: str) -> None:
    """Fetch what the check NAME needs, and keep this node until the build has ended."""
    wake(job, name)
