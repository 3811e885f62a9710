"""The withdraw step. The tag stays, since it cannot be removed; the record ends its standing."""

from greenflag.errors import Refused
from greenflag.releases import messages
from greenflag.releases.ledger import Ledger
from greenflag.releases.records import Withdrawal
from greenflag.steps.announce import announce
from greenflag.steps.context import Job
from greenflag.steps.credentials import signed_in
from greenflag.steps.decisions import decision


def withdraw(job: Job, tag: str, reason: str) -> None:
    job.require_release_branch()
    decided = decision(job, reason)
    with signed_in(job, "release") as access:
        ledger = Ledger(access.registry, job.plan.image("releases"))
        entry = ledger.named(tag)
        release = ledger.release(entry)
        if release.tag != tag:  # Such as another stack's tag for the same commit.
            raise Refused(f"There is no release {tag!r}. Did you mean {release.tag}?")
        withdrawal = ledger.withdrawal(release.content)
        if withdrawal is None:
            withdrawal = Withdrawal(tag=release.tag, content=release.content, decision=decided)
            ledger.append(withdrawal)
        rest = ledger.read([each for each in ledger.good if each.content != entry.content][:1])
    twins = [e.commit for e in ledger.releases if e.content == entry.content and e != entry]
    instead = ledger.images.at(rest[0].tag) if rest else None
    message = messages.withdrawn(job.plan.engine, withdrawal, twins, instead)
    announce(job, message, release.commit, "failure")
