import click

from greenflag.cli.step.options import pass_job
from greenflag.runtime.steps.clear import clear
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.decisions import given


@click.command()
@click.option("--tag", help="The release that has the fix. By default the run's input.")
@click.option("--reason", help="Why, for the record. By default the run's input.")
@pass_job
def command(job: JobContext, tag: str | None, reason: str | None) -> None:
    """End the hold on a release and those after it. `greenflag releases clear` starts this job."""
    clear(job, tag or given(job, "tag"), reason or given(job, "reason"))
