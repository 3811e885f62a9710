"""How a verdict gets from a check job to the jobs after it.

Any branch may write to the cache repository. So a release takes a verdict from there only by the
digest that its own run's check job gave, and only branches look one up by tag.
"""

import json

from greenflag.clients.registry import Image, RegistryClient
from greenflag.contract.plan import ATTEMPTS, Plan, check_job
from greenflag.runtime.releases.records import CheckRecord
from greenflag.runtime.releases.store import read_record, write_record
from greenflag.runtime.steps.content import fingerprint
from greenflag.runtime.steps.context import JobContext, NeededJob


def definition(plan: Plan, name: str) -> str:
    """Changes with the check's settings, but not with its price or greenflag's version."""
    parts = (plan.check(name), plan.serve)
    chosen = [p.model_dump(exclude={"usd_per_gpu_hour"}, exclude_defaults=True) for p in parts]
    return fingerprint(name, *chosen)


def store(plan: Plan, registry: RegistryClient, checked: CheckRecord, content: str) -> str:
    verdict = checked.verdict
    plain_pass = verdict.outcome == "pass" and not (verdict.accepted or checked.without_baseline)
    revision = verdict.subject.conditions.revision
    key = fingerprint(checked.definition, content, revision, verdict.baseline)
    # The last result takes the tag, so that a later failure also ends the reuse of a pass.
    tag = key if plain_pass or verdict.outcome == "fail" else f"other-{key}"
    return write_record(registry, _shelf(plan).at(tag), checked)


def passed_before(
    plan: Plan,
    registry: RegistryClient,
    name: str,
    content: str,
    revision: str | None,
    baseline: str | None,
) -> bool:
    image = _shelf(plan).at(fingerprint(definition(plan, name), content, revision, baseline))
    found = registry.digest(image)
    return bool(found) and read_record(registry, image, CheckRecord).verdict.outcome == "pass"


def attempts(job: JobContext, name: str) -> list[NeededJob]:
    """The jobs of this run that tried the check."""
    needs = (job.needs.get(check_job(name, attempt)) for attempt in ATTEMPTS)
    return [need for need in needs if need and need.result != "skipped"]


def of_this_run(
    job: JobContext, registry: RegistryClient, by_hand: tuple[str, ...] = ()
) -> dict[str, CheckRecord]:
    """By check. A verdict that was reached under other settings is left out."""
    last = [tried[-1] for name in job.plan.checks if (tried := attempts(job, name))]
    digests = [json.loads(need.outputs.get("result") or "{}").get("verdict") for need in last]
    names = {definition(job.plan, name): name for name in job.plan.checks}
    found = (
        read_record(registry, _shelf(job.plan).at(digest), CheckRecord)
        for digest in (*digests, *by_hand)
        if digest
    )
    return {names[each.definition]: each for each in found if each.definition in names}


def _shelf(plan: Plan) -> Image:
    return Image(f"{plan.image('cache')}-verdicts")
