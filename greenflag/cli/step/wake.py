import click

from greenflag.cli.step.options import pass_job
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.gpu.prewarm import prewarm


@click.command()
@click.argument("name")
@pass_job
def command(job: JobContext, name: str) -> None:
    """Fetch what the check NAME needs, and keep this node until the build has ended."""
    prewarm(job, name)
