import click

from greenflag.cli.step.options import digest_option, pass_job, verdict_option
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.nightly import nightly


@click.command()
@digest_option
@verdict_option
@pass_job
def command(job: JobContext, digest: str, verdicts: tuple[str, ...]) -> None:
    """Record and announce what the nightly checks found in a release."""
    nightly(job, digest, verdicts)
