"""The check step: one image, one check, this runner's GPUs, and a stored verdict."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from greenflag.clients.docker import quoted
from greenflag.clients.hub import Hub
from greenflag.clients.registry import Image
from greenflag.clients.registry_session import RegistryError
from greenflag.contract.plan import ACCEPT_NO_BASELINE, COMMIT_LABEL
from greenflag.errors import Inconclusive, UserError
from greenflag.runtime.checks import report
from greenflag.runtime.pod.gpu_probe import probe
from greenflag.runtime.releases.records import CheckRecord
from greenflag.runtime.releases.redaction import redact_verdict
from greenflag.runtime.steps import verdicts
from greenflag.runtime.steps.content import content_hash_of, label
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import RegistryAccess, signed_in
from greenflag.runtime.steps.decisions import chosen
from greenflag.runtime.steps.gpu import node_cache
from greenflag.runtime.steps.gpu.container import sweep
from greenflag.runtime.steps.gpu.evaluate import evaluate
from greenflag.runtime.steps.gpu.interrupts import interruptible
from greenflag.runtime.steps.gpu.launch import Launch, read_secret_env
from greenflag.runtime.steps.gpu.server_launcher import ServerLauncher
from greenflag.runtime.steps.timings import Timings


def check(job: JobContext, name: str, digest: str) -> None:
    planned = job.plan.check(name)
    image = Image(job.plan.image("releases" if planned.settings.nightly else "candidates"), digest)
    timings, stored = Timings(), None
    try:
        with interruptible(planned.settings.timeout_minutes), signed_in(job, "check") as access:
            config = access.registry.config(image)
            with _launcher(job, access, name, image, timings) as launcher, timings.phase("checks"):
                verdict, against = evaluate(launcher, name, image, label(config, COMMIT_LABEL))
            verdict = redact_verdict(verdict, launcher.launch.redactor)
            report.show(verdict, against.history)
            job.summarize(report.markdown(verdict, against.history))
            reference = against.accuracy_reference
            checked = CheckRecord(
                definition=verdicts.definition(job.plan, name),
                verdict=verdict,
                run_command=launcher.launch.by_hand("{image}"),
                on_release_branch=job.on_release_branch,
                without_baseline=chosen(job, ACCEPT_NO_BASELINE, name),
                accuracy_reference=reference.digest if reference else None,
            )
            try:
                stored = verdicts.store(job.plan, access.registry, checked, content_hash_of(config))
            except RegistryError:
                if verdict.outcome == "pass":  # Any other verdict must not be tried again.
                    raise
    finally:
        job.output(result={"verdict": stored, "timings": json.loads(timings.json())})
    if verdict.outcome != "pass":
        error = UserError if verdict.outcome == "fail" else Inconclusive
        raise error(f"Check {name} did not pass:\n{quoted(verdict.cause)}")
    job.output(outcome="pass")


@contextmanager
def _launcher(
    job: JobContext, access: RegistryAccess, name: str, image: Image, timings: Timings
) -> Iterator[ServerLauncher]:
    planned = job.plan.check(name)
    model = planned.settings.model
    secret_env = read_secret_env(planned, job.env)
    sweep(access.docker)
    gpus = probe()
    revision = model and Hub(job.env).resolve(model, planned.settings.revision)
    with ExitStack() as stack:
        with timings.phase("pull"), node_cache.pulling(access.docker, image):
            weights = stack.enter_context(node_cache.weights(job, model, revision))
        launch = Launch(job.plan.serve, planned, revision, secret_env)
        yield ServerLauncher(job, access, launch, gpus, weights, timings)
