"""A rehearsal's result, for a person."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from click import style

from greenflag.clients.pulumi_cli.state import name_of
from greenflag.commands.rehearsal.run import Rehearsal
from greenflag.settings.secrets import remedy
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.cost import usd
from greenflag.stack.fleet.footprint import footprint

Entry = dict[str, Any]
Row = tuple[str, str]
WIDTH = 100


def report(rehearsal: Rehearsal, written: Iterable[str]) -> str:
    entries = [
        entry
        for entry in rehearsal.state["deployment"]["resources"]
        if not entry["type"].startswith("pulumi:providers:")
    ]
    sections = {
        "Resources by component": _table(list(_components(entries))),
        "GPUs and cost": _table(list(_limits(rehearsal.inputs.settings))),
        "Files written": written,
        "Warnings": dict.fromkeys(text for each in rehearsal.outcomes for text in each.warnings),
        "Secrets to set before a real `pulumi up`": [
            remedy(path).removeprefix("Run: ") for path in rehearsal.inputs.missing
        ],
    }
    parts = [
        f"{style(title, bold=True)}\n{textwrap.indent(body, '  ')}"
        for title, lines in sections.items()
        if (body := "\n".join(lines))
    ]
    count = sum(entry["custom"] for entry in entries)
    verdict = (
        f"{style('Passed', fg='green', bold=True)}: {count} resources, no policy refused one, "
        "and the second preview was empty.\n"
        "Nothing real was created: stand-ins played GCP, Kubernetes, Docker and GitHub."
    )
    return "\n\n".join([*parts, verdict])


def _table(rows: list[Row]) -> Iterator[str]:
    indent = max(len(label) for label, _ in rows) + 2
    for label, text in rows:
        first, *rest = textwrap.wrap(text, max(WIDTH - indent, 40)) or [""]
        yield f"{label:{indent}}{first}".rstrip()
        yield from (" " * indent + line for line in rest)


def _components(entries: list[Entry]) -> Iterator[Row]:
    """A row for each component, under its parent, with the kinds of resource that it holds."""
    children = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry["urn"]):
        children[entry.get("parent")].append(entry)

    def held(parent: Entry) -> Iterator[str]:
        for child in children[parent["urn"]]:
            if child["custom"]:
                yield _kind(child)
                yield from held(child)

    def rows(entry: Entry, depth: int) -> Iterator[Row]:
        kinds = sorted(Counter(held(entry)).items())
        yield "  " * depth + _label(entry), ", ".join(k + f"({n})" * (n > 1) for k, n in kinds)
        for child in children[entry["urn"]]:
            if not child["custom"]:
                yield from rows(child, depth + 1)

    for root in children[None]:
        yield from rows(root, 0)


def _label(entry: Entry) -> str:
    """Its kind, and whatever its name adds to that and to its parent's."""
    parent = name_of(entry["parent"]) if "parent" in entry else ""
    name = name_of(entry["urn"]).removeprefix(parent).lstrip("-/")
    return _kind(entry) if name in _kind(entry).lower() else f"{_kind(entry)} {name}"


def _kind(entry: Entry) -> str:
    return str(entry["type"].rpartition(":")[2])


def _limits(settings: Settings) -> Iterator[Row]:
    total = footprint(settings)
    for row in total.gpus:
        yield row.label, f"{row.peak} at peak, against a limit of {row.limit}"
    ceiling = settings.limits.monthly_usd
    limit = "with no limit" if ceiling is None else f"against a limit of {usd(ceiling)}"
    yield "a month", f"{usd(total.idle_usd)} idle and {usd(total.peak_usd)} at peak, {limit}"
    for name, pool in sorted(settings.existing_pools.items()):
        if pool.usd_per_gpu_hour is None:
            yield "", f"The pool {name} has no usdPerGpuHour, so it counts at Google's list price."
