import click

from greenflag.cli.step.options import digest_option, pass_job, verdict_option
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.release import release


@click.command()
@digest_option
@verdict_option
@pass_job
def command(job: JobContext, digest: str, verdicts: tuple[str, ...]) -> None:
    """Copy a verified candidate to its release tag, record it, and announce it."""
    release(job, digest, verdicts)
