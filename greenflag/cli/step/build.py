import click

from greenflag.cli.step.options import pass_job
from greenflag.runtime.steps.build import build
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import signed_in
from greenflag.runtime.steps.decisions import accepted_checks
from greenflag.runtime.steps.timings import Timings


@click.command()
@pass_job
def command(job: JobContext) -> None:
    """Build the checkout and push it as a candidate. Prints its digest."""
    accepted_checks(job, job.commit)  # A mistaken acceptance is refused before a long build.
    timings = Timings()
    try:
        with signed_in(job, "release-build" if job.on_release_branch else "build") as access:
            job.output(digest=build(job, access, timings))
    finally:
        job.output(**{"timings-build": timings.json()})
