"""From a rig and an image to a verdict: picks the rivals, and calls the checks."""

from functools import partial

from greenflag.clients.registry import Image
from greenflag.contract.plan import ACCEPT_NO_BASELINE, ACCEPT_SLOWDOWN
from greenflag.errors import Inconclusive, UserError
from greenflag.runtime.checks.measurement import Conditions
from greenflag.runtime.checks.verdict import Acceptance, Finding, Outcome, Subject, Verdict
from greenflag.runtime.releases import drift
from greenflag.runtime.releases.baseline import Controls, choose_controls
from greenflag.runtime.releases.ledger import Ledger
from greenflag.runtime.steps.decisions import chosen
from greenflag.runtime.steps.gpu import node_cache
from greenflag.runtime.steps.gpu.server_launcher import ServerLauncher
from greenflag.settings.checks import Check


def evaluate(
    launcher: ServerLauncher, name: str, image: Image, commit: str | None
) -> tuple[Verdict, Controls]:
    job, gpus, launch = launcher.job, launcher.gpus, launcher.launch
    settings = launch.check.settings
    conditions = Conditions(
        model=settings.model or "",
        revision=launch.revision,
        flags=launch.flags,
        gpu=gpus.model if gpus.devices else None,
        gpu_ids=gpus.uuids,
        driver=gpus.driver if gpus.devices else None,
    )
    subject = Subject(
        conditions=conditions,
        digest=image.reference,
        commit=commit,
        node=gpus.node,
        real_gpu=gpus.real,
    )

    def only(gate: str, outcome: Outcome, detail: object) -> tuple[Verdict, Controls]:
        finding = Finding(name=gate, outcome=outcome, detail=str(detail))
        return Verdict(subject=subject, findings=(finding,)), Controls()

    if settings.command:
        try:
            launcher.run_command(image)
        except UserError as error:
            return only("command", "fail", error)
        return only("command", "pass", "exited with code 0")

    ledger, against = Ledger(launcher.access.registry, job.plan.image("releases")), Controls()
    try:
        if not chosen(job, ACCEPT_NO_BASELINE, name):
            nightly_of = ledger.named(image.reference) if settings.nightly else None
            against = choose_controls(ledger, name, conditions, settings.reference, nightly_of)
    except Inconclusive as error:
        return only("baseline", "inconclusive", error)

    from greenflag.runtime.checks.run import (  # A command check needs none of this.
        Control,
        run_checks,
    )

    baseline, reference = (
        Control(each.digest, partial(launcher.serve_release, ledger.images.at(each.digest)))
        if each
        else None
        for each in (against.baseline, against.reference)
    )
    accepted = chosen(job, ACCEPT_SLOWDOWN, name)
    with node_cache.datasets(job) as datasets:
        verdict = run_checks(
            settings,
            subject,
            partial(launcher.serve, image),
            baseline=baseline,
            reference=reference,
            stored=against.stored,
            accepted=Acceptance(reason=accepted.reason, by=accepted.by) if accepted else None,
            cache=datasets,
            api_key=launch.api_key,
            progress=partial(print, flush=True),
        )
    return with_accuracy_drift(verdict, against, settings), against


def with_accuracy_drift(verdict: Verdict, against: Controls, settings: Check) -> Verdict:
    """Adds the comparison with the accuracy reference, unless that was one of the rivals.

    Its answers are in its record, so this starts no server.
    """
    from greenflag.runtime.checks import accuracy  # A command check needs none of this either.

    reference = against.accuracy_reference
    if not reference or reference.digest in (verdict.baseline, verdict.reference):
        return verdict
    answers = drift.paired_answers(verdict, reference.checked.verdict)
    if not answers or verdict.outcome == "fail":
        return verdict
    ours, theirs = answers
    limit = settings.correctness.max_accuracy_drift
    change = accuracy.compare(ours, theirs, len(theirs), limit, "reference")
    finding = Finding(
        name=f"GSM8K against {reference.release.tag}",
        outcome=change.outcome,
        detail=f"{change} on {min(map(len, answers))} paired questions; "
        f"maxAccuracyDrift is {limit:g}",
    )
    return verdict.model_copy(update={"findings": (*verdict.findings, finding)})
