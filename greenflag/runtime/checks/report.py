"""Renders a verdict: for a terminal, as Markdown, and as a few lines for an announcement."""

from collections.abc import Sequence

from greenflag.markdown import code_block, escape, table
from greenflag.names import SHORT_HASH
from greenflag.runtime.checks.verdict import Change, Metric, Verdict
from greenflag.text import defuse, printable

TREND_RELEASES = 10
SHOWN_OUTPUTS = 5
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}

Table = list[list[str]]
"""The first row is the header."""


def headline(verdict: Verdict) -> str:
    """Returns the outcome, the model and the GPU on one line."""
    subject, conditions = verdict.subject, verdict.subject.conditions
    text = f"{verdict.outcome.upper()}: {conditions.model or 'test command'}"
    if subject.real_gpu and conditions.gpu:
        text += f"{' verified' if verdict.outcome == 'pass' else ''} on {conditions.gpu}"
    elif subject.digest:
        text += ", without a real GPU"
    return text + (" (no baseline)" if _lacks_baseline(verdict) else "")


def summary(verdict: Verdict) -> list[str]:
    """Returns a few lines of plain text for an announcement. The caller escapes them."""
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
    """Returns the full report. `history` holds the check's earlier verdicts, oldest first."""
    blocks = [f"### {escape(headline(verdict))}"]
    blocks.append("\n".join(f"- {name}: {escape(value)}" for name, value in _facts(verdict)))
    blocks += [table(header, rows) for header, *rows in _tables(verdict, history)]
    blocks += [code_block(text) for text in _long_details(verdict)]
    blocks += [escape(note) for note in verdict.notes]
    if outputs := _wrong_outputs(verdict):
        blocks += ["#### Wrong outputs", *map(code_block, outputs)]
    return "\n\n".join(blocks) + "\n"


def show(verdict: Verdict, history: Sequence[Verdict] = ()) -> None:
    """Prints the full report to a terminal or a job's log."""
    from rich import box
    from rich.console import Console
    from rich.table import Column
    from rich.table import Table as Grid
    from rich.text import Text

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 140

    def show_text(text: str, style: str = "") -> None:
        console.print(defuse(printable(text)), style=style, soft_wrap=True)

    for name, value in _facts(verdict):
        show_text(f"{name}: {value}")
    for header, *rows in _tables(verdict, history):
        grid = Grid(*(Column(name, overflow="fold") for name in header), box=box.ROUNDED)
        for row in rows:
            cells = (defuse(printable(cell)) for cell in row)
            grid.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
        console.print(grid)
    for text in (*_long_details(verdict), *_wrong_outputs(verdict)):
        show_text(text + "\n")
    for note in verdict.notes:
        show_text(note)
    show_text(headline(verdict), f"bold {_COLOURS[verdict.outcome]}")


def _lacks_baseline(verdict: Verdict) -> bool:
    """Whether a server was checked with no baseline. A fork's test command never has one."""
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
        "Baseline": verdict.baseline or ("no baseline" if _lacks_baseline(verdict) else None),
        "Reference": verdict.reference,
        "Accepted": accepted and f"{accepted.reason} ({accepted.by})",
    }
    return [(name, value) for name, value in facts.items() if value]


def _tables(verdict: Verdict, history: Sequence[Verdict]) -> list[Table]:
    gates = [[f.name, f.outcome, f.gist] for f in verdict.findings]
    tables = [[["Gate", "Outcome", "Finding"], *gates]]
    if verdict.metrics:
        roles = sorted({change.against for metric in verdict.metrics for change in metric.changes})
        header = ["Metric", "Candidate"]
        for role in roles:
            header += [role.capitalize(), "Change"]
        rows = [header]
        for metric in verdict.metrics:
            changes = {change.against: change for change in metric.changes}
            cells = (cell for role in roles for cell in _cells(changes.get(role), metric.unit))
            rows.append([metric.name, _amount(metric.value, metric.unit), *cells])
        tables.append(rows)
    if history and (names := [metric.name for metric in verdict.metrics if metric.headline]):
        rows = [["Recent releases", *names]]
        for each in (*history[-TREND_RELEASES:], verdict):
            figures = {metric.name: _figure(metric) for metric in each.metrics}
            label = "this run" if each is verdict else (each.subject.commit or "")[:SHORT_HASH]
            rows.append([label, *(figures.get(name, "") for name in names)])
        tables.append(rows)
    return tables


def _cells(change: Change | None, unit: str) -> tuple[str, str]:
    return (_amount(change.other, unit), str(change)) if change else ("", "")


def _amount(value: float, unit: str) -> str:
    if value >= 1000:
        number = f"{value:,.0f}"
    elif value >= 10:
        number = f"{value:.1f}"
    else:
        number = f"{value:.2f}"
    return f"{number}%" if unit == "%" else f"{number} {unit}"


def _figure(metric: Metric) -> str:
    changes = (str(change) for change in metric.changes if change.against == "baseline")
    return ", ".join((_amount(metric.value, metric.unit), *changes))


def _long_details(verdict: Verdict) -> list[str]:
    return [f"{f.name}: {f.detail}" for f in verdict.findings if "\n" in f.detail]


def _wrong_outputs(verdict: Verdict) -> list[str]:
    """Formats the wrong outputs of the gates that did not pass. The JSON holds all of them."""
    not_passed = [f.name for f in verdict.findings if f.outcome != "pass"]
    wrong = [w for w in verdict.wrong_outputs if any(g.startswith(w.gate) for g in not_passed)]
    return [
        f"{each.gate}: {each.prompt}\n"
        + (f"Expected: {each.expected[:300]}\n" if each.expected else "")
        + f"Got: {each.output[:600]}"
        for each in wrong[:SHOWN_OUTPUTS]
    ]
