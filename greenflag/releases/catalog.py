"""Looking releases up: what there is, and what is good for a model."""

from dataclasses import dataclass
from typing import Any

from greenflag.errors import Refused
from greenflag.releases.ledger import Ledger
from greenflag.releases.records import Checked, Release, Withdrawal
from greenflag.services.registry import PARALLEL

SEARCH_DEPTH = 200


@dataclass(frozen=True)
class Listing:
    image: str
    """With both tag and digest."""
    release: Release
    checks: dict[str, Checked]
    withdrawal: Withdrawal | None

    def summary(self) -> dict[str, Any]:
        """What scripts get. The records themselves also hold every measurement."""
        fields = {"tag", "digest", "commit", "subject", "written", "run_url"}
        return {
            "image": self.image,
            **self.release.model_dump(mode="json", include=fields),
            "withdrawn": self.withdrawal and self.withdrawal.decision.model_dump(),
            "checks": {
                name: {
                    **each.verdict.model_dump(
                        mode="json", exclude={"measurements", "wrong_outputs"}
                    ),
                    "run_command": each.run_command.replace("{image}", self.image),
                }
                for name, each in self.checks.items()
            },
        }


def listing(ledger: Ledger, release: Release) -> Listing:
    image = f"{ledger.images.at(release.tag)}@{release.digest}"
    return Listing(image, release, ledger.results(release), ledger.withdrawal(release.content))


def recent(ledger: Ledger, limit: int) -> list[Listing]:
    return [listing(ledger, release) for release in ledger.read(ledger.releases[:limit])]


def latest_good(ledger: Ledger, model: str | None) -> Listing:
    """Not withdrawn, and with a model, checked with it and passed by every check that was."""
    if not ledger.latest:
        raise Refused(f"{ledger.images.repository} has no release that is not withdrawn.")
    if model is None:
        return listing(ledger, ledger.release(ledger.latest))
    searched, models = ledger.good[:SEARCH_DEPTH], set()
    for start in range(0, len(searched), PARALLEL):
        for release in ledger.read(searched[start : start + PARALLEL]):
            found = listing(ledger, release)
            outcomes = set()
            for checked in found.checks.values():
                models.add(served := checked.verdict.subject.conditions.model)
                if served.lower() == model.lower():
                    outcomes.add(checked.verdict.outcome)
            if outcomes == {"pass"}:
                return found
    raise Refused(
        f"None of the {len(searched)} latest good releases has passed with {model}. "
        f"They were checked with: {', '.join(sorted(filter(None, models))) or 'no model'}."
    )
