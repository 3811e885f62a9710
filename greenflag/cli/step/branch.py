import click

from greenflag.cli.step.options import pass_job
from greenflag.runtime.steps.branch import branch
from greenflag.runtime.steps.context import JobContext


@click.command()
@pass_job
def command(job: JobContext) -> None:
    """Record which released commits a force-push has dropped, or has brought back."""
    branch(job)
