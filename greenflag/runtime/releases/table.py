"""The table of releases that `greenflag releases list` prints."""

from rich.table import Column, Table

from greenflag.runtime.checks import report
from greenflag.runtime.releases.catalog import Listing
from greenflag.text import printable


def releases_table(listings: list[Listing]) -> Table:
    """Returns one row for each release, in red if it is not good."""
    table = Table(Column("Tag", no_wrap=True), "Released", "Commit", "Checks", box=None)
    for listing in listings:
        release = listing.release
        cells = (
            release.tag,
            f"{release.written:%Y-%m-%d %H:%M}",
            release.subject,
            "\n".join(_notes(listing)),
        )
        table.add_row(*map(printable, cells), style=None if listing.status == "good" else "red")
    return table


def _notes(listing: Listing) -> list[str]:
    if withdrawal := listing.withdrawal:
        return [f"WITHDRAWN by {withdrawal.decision.by}: {withdrawal.decision.reason}"]
    notes = [f"HELD after {hold.tag}" for hold in listing.holds]
    if listing.status == "dropped":
        notes.append("DROPPED from the branch")
    return notes + [report.headline(result.verdict) for result in listing.checks.values()]
