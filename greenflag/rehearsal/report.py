"""A rehearsal's result, for a person."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from greenflag.fleet.cost import usd
from greenflag.fleet.footprint import footprint
from greenflag.pulumi_cli.urns import name_of
from greenflag.rehearsal.run import Rehearsal
from greenflag.settings.secrets import remedy
from greenflag.settings.stack import Settings

Entry = dict[str, Any]


def report(rehearsal: Rehearsal, written: Sequence[Path]) -> Iterator[RenderableType]:
    entries = [
        entry
        for entry in rehearsal.state["deployment"]["resources"]
        if not entry["type"].startswith("pulumi:providers:")
    ]
    warnings = dict.fromkeys(text for outcome in rehearsal.outcomes for text in outcome.warnings)
    yield from _section("Resources", _table(_components(entries)))
    yield from _section("GPUs and cost", _table(_limits(rehearsal.inputs.settings)))
    yield from _section("Files written", *(Text(os.path.relpath(path)) for path in written))
    yield from _section("Warnings", *map(Text, warnings))
    commands = (remedy(path).removeprefix("Run: ") for path in rehearsal.inputs.missing)
    yield from _section("Secrets to set before a real `pulumi up`", *map(Text, commands))
    count = sum(entry["custom"] for entry in entries)
    yield Text.assemble(
        ("\nPassed: ", "bold green"),
        f"{count} resources, no policy refused one, and a second preview was empty.",
    )
    yield Text("Nothing real was created: stand-ins played GCP, Kubernetes, Docker and GitHub.")


def _section(title: str, *body: RenderableType) -> Iterator[RenderableType]:
    if body:
        yield Text(f"\n{title}", style="bold")
    for part in body:
        yield Text("  ") + part if isinstance(part, Text) else Padding.indent(part, 2)


def _table(rows: Iterator[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _components(entries: list[Entry]) -> Iterator[tuple[str, str]]:
    """A row for each component, under its parent, with the kinds of resource that it holds."""
    children = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry["urn"]):
        children[entry.get("parent")].append(entry)

    def rows(entry: Entry, depth: int) -> Iterator[tuple[str, str]]:
        kinds = Counter(_kind(each) for each in _own(entry))
        held = ", ".join(f"{n}\u00a0{kind}" if n > 1 else kind for kind, n in sorted(kinds.items()))
        name = name_of(entry["urn"]).rpartition("/")[2]
        label = _kind(entry) if name in _kind(entry).lower() else f"{_kind(entry)} {name}"
        yield "  " * depth + label, held
        for child in children[entry["urn"]]:
            if not child["custom"]:
                yield from rows(child, depth + 1)

    def _own(entry: Entry) -> Iterator[Entry]:
        for child in children[entry["urn"]]:
            if child["custom"]:
                yield child
                yield from _own(child)

    for root in children[None]:
        yield from rows(root, 0)


def _kind(entry: Entry) -> str:
    return str(entry["type"].rpartition(":")[2])


def _limits(settings: Settings) -> Iterator[tuple[str, str]]:
    total = footprint(settings)
    for row in total.gpus:
        yield row.label, f"{row.peak} at peak, of a limit of {row.limit}"
    ceiling = settings.limits.monthly_usd
    limit = "with no limit" if ceiling is None else f"of a limit of {usd(ceiling)}"
    yield "a month", f"{usd(total.idle_usd)} idle; {usd(total.peak_usd)} at peak, {limit}"
