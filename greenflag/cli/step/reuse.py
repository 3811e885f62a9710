import click

from greenflag.cli.step.options import as_digest, pass_job
from greenflag.contract.plan import DIGEST
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.reuse import reuse, reuse_nightly


@click.command()
@click.option(
    "--digest",
    type=as_digest,
    metavar="DIGEST",
    envvar=DIGEST,
    show_envvar=True,
    help="A candidate. Without one: the latest release, and the nightly checks.",
)
@pass_job
def command(job: JobContext, digest: str | None) -> None:
    """Find the checks that an image's content has already passed."""
    if digest:
        reuse(job, digest)
    else:
        reuse_nightly(job)
