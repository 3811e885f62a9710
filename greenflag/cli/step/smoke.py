import click

from greenflag.cli.step.options import digest_option, pass_job
from greenflag.clients.docker import Docker
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.smoke import smoke
from greenflag.runtime.steps.timings import Timings


@click.command()
@digest_option
@pass_job
def command(job: JobContext, digest: str) -> None:
    """Prove, without a GPU, that a candidate holds this commit's code and kernels."""
    timings = Timings()
    try:
        with timings.phase("smoke"):
            smoke(job, Docker(job.env), digest)
    finally:
        job.output(**{"timings-smoke": timings.json()})
