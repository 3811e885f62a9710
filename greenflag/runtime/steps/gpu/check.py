"""The check step: one image, one check, this runner's GPUs, and a stored verdict."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from greenflag.clients.docker import quoted
from greenflag.clients.hub import Hub
from greenflag.clients.registry import Image
from greenflag.clients.registry_session import RegistryError
from greenflag.contract.plan import ACCEPT_NO_BASELINE, COMMIT_LABEL
from greenflag.errors import Inconclusive, Refused
from greenflag.runtime.checks import report
from greenflag.runtime.pod.probe import probe
from greenflag.runtime.releases.records import Checked
from greenflag.runtime.releases.redaction import redact_verdict
from greenflag.runtime.steps import verdicts
from greenflag.runtime.steps.content import content_of, label
from greenflag.runtime.steps.context import Job
from greenflag.runtime.steps.credentials import Access, signed_in
from greenflag.runtime.steps.decisions import chosen
from greenflag.runtime.steps.gpu import supplies
from greenflag.runtime.steps.gpu.container import sweep
from greenflag.runtime.steps.gpu.interrupts import interruptible
from greenflag.runtime.steps.gpu.judge import judge
from greenflag.runtime.steps.gpu.launch import Launch, read_secret_env
from greenflag.runtime.steps.gpu.rig import Rig
from greenflag.runtime.steps.timings import Timings


def check(job: Job, name: str, digest: str) -> None:
    planned = job.plan.check(name)
    image = Image(job.plan.image("releases" if planned.settings.nightly else "candidates"), digest)
    timings, stored = Timings(), None
    try:
        with interruptible(planned.settings.timeout_minutes), signed_in(job, "check") as access:
            config = access.registry.config(image)
            with _rig(job, access, name, image, timings) as rig, timings.phase("checks"):
                verdict, against = judge(rig, name, image, label(config, COMMIT_LABEL))
            verdict = redact_verdict(verdict, rig.launch.redactor)
            report.show(verdict, against.history)
            job.summarize(report.markdown(verdict, against.history))
            reference = against.accuracy_reference
            checked = Checked(
                definition=verdicts.definition(job.plan, name),
                verdict=verdict,
                run_command=rig.launch.by_hand("{image}"),
                on_release_branch=job.on_release_branch,
                without_baseline=chosen(job, ACCEPT_NO_BASELINE, name),
                accuracy_reference=reference.digest if reference else None,
            )
            try:
                stored = verdicts.store(job.plan, access.registry, checked, content_of(config))
            except RegistryError:
                if verdict.outcome == "pass":  # Any other verdict must not be tried again.
                    raise
    finally:
        job.output(result={"verdict": stored, "timings": json.loads(timings.json())})
    if verdict.outcome != "pass":
        error = Refused if verdict.outcome == "fail" else Inconclusive
        raise error(f"Check {name} did not pass:\n{quoted(verdict.cause)}")
    job.output(outcome="pass")


@contextmanager
def _rig(job: Job, access: Access, name: str, image: Image, timings: Timings) -> Iterator[Rig]:
    planned = job.plan.check(name)
    model = planned.settings.model
    secret_env = read_secret_env(planned, job.env)
    sweep(access.docker)
    gpus = probe()
    revision = model and Hub(job.env).resolve(model, planned.settings.revision)
    with ExitStack() as stack:
        with timings.phase("pull"), supplies.pulling(access.docker, image):
            weights = stack.enter_context(supplies.weights(job, model, revision))
        launch = Launch(job.plan.serve, planned, revision, secret_env)
        yield Rig(job, access, launch, gpus, weights, timings)
