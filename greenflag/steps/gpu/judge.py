"""From a rig and an image to a verdict: picks the rivals, and calls the checks."""

from functools import partial

from greenflag.checks.measurement import Conditions
from greenflag.checks.verdict import Acceptance, Finding, Outcome, Subject, Verdict
from greenflag.errors import Inconclusive, Refused
from greenflag.releases.baseline import Comparison, comparison
from greenflag.releases.ledger import Ledger
from greenflag.services.registry import Image
from greenflag.steps.decisions import chosen
from greenflag.steps.gpu import supplies
from greenflag.steps.gpu.rig import Rig
from greenflag.steps.plan import ACCEPT_NO_BASELINE, ACCEPT_SLOWDOWN


def judge(rig: Rig, name: str, image: Image, commit: str | None) -> tuple[Verdict, Comparison]:
    job, gpus, launch = rig.job, rig.gpus, rig.launch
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

    def only(gate: str, outcome: Outcome, detail: object) -> tuple[Verdict, Comparison]:
        finding = Finding(name=gate, outcome=outcome, detail=str(detail))
        return Verdict(subject=subject, findings=(finding,)), Comparison()

    if settings.command:
        try:
            rig.run_command(image)
        except Refused as error:
            return only("command", "fail", error)
        return only("command", "pass", "exited with code 0")

    ledger, against = Ledger(rig.access.registry, job.plan.image("releases")), Comparison()
    try:
        if not chosen(job, ACCEPT_NO_BASELINE):
            nightly_of = ledger.named(image.reference) if settings.nightly else None
            against = comparison(ledger, name, conditions, settings.reference, nightly_of)
    except Inconclusive as error:
        return only("baseline", "inconclusive", error)

    from greenflag.checks.run import Rival, run_checks  # A command check needs none of this.

    baseline, reference = (
        Rival(each.digest, partial(rig.serve_release, ledger.images.at(each.digest)))
        if each
        else None
        for each in (against.baseline, against.reference)
    )
    accepted = chosen(job, ACCEPT_SLOWDOWN)
    with supplies.datasets(job) as datasets:
        verdict = run_checks(
            settings,
            subject,
            partial(rig.serve, image),
            baseline=baseline,
            reference=reference,
            stored=against.stored,
            accepted=Acceptance(reason=accepted.reason, by=accepted.by) if accepted else None,
            cache=datasets,
            progress=partial(print, flush=True),
        )
    return verdict, against
