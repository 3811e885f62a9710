import click

from greenflag.cli.step.options import pass_job
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.gate import gate


@click.command()
@pass_job
def command(job: JobContext) -> None:
    """Sum up a run: each result, whose fault a failure is, and where time and money went."""
    gate(job)
