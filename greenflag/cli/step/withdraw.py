import click

from greenflag.cli.step.options import pass_job
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.decisions import given
from greenflag.runtime.steps.withdraw import withdraw


@click.command()
@click.option("--tag", help="The release. By default the run's input.")
@click.option("--reason", help="Why, for the record. By default the run's input.")
@pass_job
def command(job: JobContext, tag: str | None, reason: str | None) -> None:
    """Record and announce a withdrawal. `greenflag releases withdraw` starts this step's job."""
    withdraw(job, tag or given(job, "tag"), reason or given(job, "reason"))
