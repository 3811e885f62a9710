import click

from greenflag.cli.step.options import digest_option, pass_job
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.gpu.check import check


@click.command()
@click.argument("name")
@digest_option
@pass_job
def command(job: JobContext, name: str, digest: str) -> None:
    """Run the check NAME on this runner's GPUs: of a candidate, or if nightly, of a release."""
    check(job, name, digest)
