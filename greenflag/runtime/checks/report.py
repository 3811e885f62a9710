"""A verdict for people: in a terminal, as Markdown, and as a few lines for an announcement."""

import re
from collections.abc import Sequence

from greenflag.runtime.checks.verdict import Change, Metric, Verdict
from greenflag.text import printable

TREND = 10
SHOWN_OUTPUTS = 5
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}

Table = list[list[str]]
"""The first row is the header."""


def headline(verdict: Verdict) -> str:
    subject, conditions = verdict.subject, verdict.subject.conditions
    text = f"{verdict.outcome.upper()}: {conditions.model or 'test command'}"
    if subject.real_gpu and conditions.gpu:
        text += f"{' verified' if verdict.outcome == 'pass' else ''} on {conditions.gpu}"
    elif subject.digest:
        text += ", without a real GPU"
    return text + (" (no baseline)" if _is_first(verdict) else "")


def summary(verdict: Verdict) -> list[str]:
    """Plain lines, which the caller escapes."""
    driver = verdict.subject.conditions.driver
    lines = [headline(verdict) + (f", driver {driver}" if driver else "")]
    lines += [f"{m.name}: {_figure(m)}" for m in verdict.metrics if m.headline]
    lines += [
        f"Slowdown accepted: {value}" for name, value in _facts(verdict) if name == "Accepted"
    ]
    lines += [
        f"{finding.name}: {finding.gist[:500]}"
        for finding in verdict.findings
        if finding.outcome != "pass"
    ]
    return [printable(line) for line in lines]


def markdown(verdict: Verdict, history: Sequence[Verdict] = ()) -> str:
    """`history` holds this check's verdicts of earlier releases, oldest first."""
    blocks = [f"### {escape(headline(verdict))}"]
    blocks.append("\n".join(f"- {name}: {escape(value)}" for name, value in _facts(verdict)))
    for table in _tables(verdict, history):
        header, *rows = ([escape(cell) for cell in row] for row in table)
        rule = ["---"] * len(header)
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
    blocks += [fenced(text) for text in _long_details(verdict)]
    blocks += [escape(note) for note in verdict.notes]
    if outputs := _wrong_outputs(verdict):
        blocks += ["#### Wrong outputs", *map(fenced, outputs)]
    return "\n\n".join(blocks) + "\n"


def show(verdict: Verdict, history: Sequence[Verdict] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column
    from rich.table import Table as Grid
    from rich.text import Text

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 140

    def say(text: str, style: str = "") -> None:
        # In a job's log, a line that starts with :: or holds ##[ is a command to the runner.
        inert = re.sub(r"(?m)^(\s*):(?=:)|(?<=#)#(?=\[)", r"\g<0> ", printable(text))
        console.print(inert, style=style, soft_wrap=True)

    for name, value in _facts(verdict):
        say(f"{name}: {value}")
    for header, *rows in _tables(verdict, history):
        grid = Grid(*(Column(name, overflow="fold") for name in header), box=box.ROUNDED)
        for row in rows:
            cells = (printable(cell).replace("##[", "## [") for cell in row)
            grid.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
        console.print(grid)
    for text in (*_long_details(verdict), *_wrong_outputs(verdict)):
        say(text + "\n")
    for note in verdict.notes:
        say(note)
    say(headline(verdict), f"bold {_COLOURS[verdict.outcome]}")


def escape(text: str) -> str:
    """One line of Markdown, fit for a table cell, that shows `text` as it is."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]", r"\\\g<0>", " ".join(printable(text).split()))


def fenced(text: str) -> str:
    """A Markdown code block that `text` cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"


def _is_first(verdict: Verdict) -> bool:
    """A fork's own test command starts no server, and never has a baseline."""
    return bool(verdict.measurements) and not verdict.baseline


def _facts(verdict: Verdict) -> list[tuple[str, str]]:
    subject, conditions, accepted = verdict.subject, verdict.subject.conditions, verdict.accepted
    facts = {
        "Digest": subject.digest,
        "Commit": subject.commit,
        "Model": "@".join(filter(None, (conditions.model, conditions.revision))),
        "GPU": conditions.gpu and " ".join((conditions.gpu, *conditions.gpu_ids)),
        "Driver": conditions.driver,
        "Node": subject.node,
        "Baseline": verdict.baseline or ("no baseline" if _is_first(verdict) else None),
        "Reference": verdict.reference,
        "Accepted": accepted and f"{accepted.reason} ({accepted.by})",
    }
    return [(name, value) for name, value in facts.items() if value]


def _tables(verdict: Verdict, history: Sequence[Verdict]) -> list[Table]:
    gates = [[f.name, f.outcome, f.gist] for f in verdict.findings]
    tables = [[["Gate", "Outcome", "Finding"], *gates]]
    if verdict.metrics:
        roles = sorted({change.against for metric in verdict.metrics for change in metric.changes})
        rows = [["Metric", "Candidate", *(x for r in roles for x in (r.capitalize(), "Change"))]]
        for metric in verdict.metrics:
            changes = {change.against: change for change in metric.changes}
            cells = (cell for role in roles for cell in _cells(changes.get(role), metric.unit))
            rows.append([metric.name, _amount(metric.value, metric.unit), *cells])
        tables.append(rows)
    if history and (names := [metric.name for metric in verdict.metrics if metric.headline]):
        rows = [["Recent releases", *names]]
        for each in (*history[-TREND:], verdict):
            figures = {metric.name: _figure(metric) for metric in each.metrics}
            label = "this run" if each is verdict else (each.subject.commit or "")[:12]
            rows.append([label, *(figures.get(name, "") for name in names)])
        tables.append(rows)
    return tables


def _cells(change: Change | None, unit: str) -> tuple[str, str]:
    return (_amount(change.other, unit), str(change)) if change else ("", "")


def _amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
    return f"{number}{'' if unit == '%' else ' '}{unit}"


def _figure(metric: Metric) -> str:
    changes = (str(change) for change in metric.changes if change.against == "baseline")
    return ", ".join((_amount(metric.value, metric.unit), *changes))


def _long_details(verdict: Verdict) -> list[str]:
    return [f"{f.name}: {f.detail}" for f in verdict.findings if "\n" in f.detail]


def _wrong_outputs(verdict: Verdict) -> list[str]:
    """Those of the gates that did not pass. The JSON holds the others too."""
    open_gates = [f.name for f in verdict.findings if f.outcome != "pass"]
    wrong = [w for w in verdict.wrong_outputs if any(g.startswith(w.gate) for g in open_gates)]
    return [
        f"{each.gate}: {each.prompt}\n"
        + (f"Expected: {each.expected[:300]}\n" if each.expected else "")
        + f"Got: {each.output[:600]}"
        for each in wrong[:SHOWN_OUTPUTS]
    ]
