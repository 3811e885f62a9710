"""The check step: runs one check of an image on this runner's GPUs, and stores the verdict."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from greenflag.clients.hub import Hub
from greenflag.clients.registry import Image, RegistryError
from greenflag.contract.jobs import ACCEPT_NO_BASELINE
from greenflag.errors import ERROR_BY_OUTCOME
from greenflag.runtime.checks import report
from greenflag.runtime.pod.gpu_probe import probe
from greenflag.runtime.releases.docker_run import shell_command
from greenflag.runtime.releases.records import CheckRecord
from greenflag.runtime.releases.redaction import redact_verdict
from greenflag.runtime.steps import verdicts
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import RegistryAccess, signed_in
from greenflag.runtime.steps.decisions import decision_for
from greenflag.runtime.steps.gpu import node_cache
from greenflag.runtime.steps.gpu.container import remove_orphans
from greenflag.runtime.steps.gpu.evaluate import evaluate
from greenflag.runtime.steps.gpu.interrupts import interruptible
from greenflag.runtime.steps.gpu.launch import Launch, read_secret_env
from greenflag.runtime.steps.gpu.server_launcher import ServerLauncher
from greenflag.runtime.steps.image_config import read_config
from greenflag.runtime.steps.step_result import Timings
from greenflag.text import quoted


def check(job: JobContext, name: str, digest: str) -> None:
    """Runs a check on a candidate, or a nightly one on a release. Raises unless it passes."""
    planned = job.plan.check(name)
    image = Image(job.plan.image("releases" if planned.settings.nightly else "candidates"), digest)
    with (
        job.reporting("check") as result,
        interruptible(planned.settings.timeout_minutes),
        signed_in(job, "check") as access,
    ):
        config, timings = read_config(access.registry, image), result.timings
        with _launcher(job, access, name, image, timings) as launcher, timings.phase("checks"):
            verdict, controls = evaluate(launcher, name, image, config.commit)
        verdict = redact_verdict(verdict, launcher.launch.redactor)
        report.show(verdict, controls.history)
        job.summarize(report.markdown(verdict, controls.history))
        reference, spec = controls.accuracy_reference, launcher.launch.public_spec
        record = CheckRecord(
            config_hash=job.plan.config_hash(name),
            verdict=verdict,
            server=spec,
            run_command=shell_command(spec, "{image}"),
            on_release_branch=job.on_release_branch,
            without_baseline=decision_for(job, ACCEPT_NO_BASELINE, name),
            accuracy_reference=reference.digest if reference else None,
        )
        try:
            result.verdict = verdicts.store(job.plan, access.registry, record, config.content_hash)
        except RegistryError:
            # A runner fault would cause a retry, which only a pass may get.
            if verdict.outcome == "pass":
                raise
    if verdict.outcome != "pass":
        error = ERROR_BY_OUTCOME[verdict.outcome]
        raise error(f"Check {name} did not pass:\n{quoted(verdict.cause)}")
    job.output(outcome="pass")


@contextmanager
def _launcher(
    job: JobContext, access: RegistryAccess, name: str, image: Image, timings: Timings
) -> Iterator[ServerLauncher]:
    """Probes the GPUs and fetches the image and the weights, then yields a launcher for them."""
    planned = job.plan.check(name)
    model = planned.settings.model
    secret_env = read_secret_env(planned, job.env)
    remove_orphans(access.docker)
    gpus = probe()
    revision = model and Hub(job.env).resolve(model, planned.settings.revision)
    with ExitStack() as stack:
        with timings.phase("pull"), node_cache.pulling(access.docker, image):
            weights = stack.enter_context(node_cache.weights(job, model, revision))
        launch = Launch(job.plan.serve, planned, revision, secret_env)
        yield ServerLauncher(job, access, launch, gpus, weights, timings)
