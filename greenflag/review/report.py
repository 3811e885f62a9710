"""The report on a preview: the verdict, GPUs and cost, raised limits, risks, then the changes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from greenflag.fleet.capacity import listed
from greenflag.fleet.cost import usd
from greenflag.fleet.prices import AS_OF
from greenflag.pulumi_cli.urns import STACK, name_of, type_of
from greenflag.review import totals
from greenflag.review.diffs import diff
from greenflag.review.markdown import block, code, size, within
from greenflag.review.preview import CHANGING, Change, Preview
from greenflag.review.risks import risk

MAX_ERROR = 3_000
MAX_DIFF = 8_000
CLOSING_LINES = 500
"""Room for the headings, and for the lines that count what was left out."""


def report(preview: Preview, budget: float = math.inf) -> str:
    """Markdown of at most `budget` bytes. The earlier a section, the surer it is of its room."""
    risks = {change.urn: text for change in preview.changes if (text := risk(change))}
    old, new = totals.before(preview), totals.after(preview)
    raised = list(totals.loosened(old.terms, new.terms)) if old.terms and new and new.terms else []
    risky = (f"- {_line(c)}: {risks[c.urn]}" for c in preview.changes if c.urn in risks)

    sections = [
        f"## {code(preview.stack)}: {_verdict(preview, len(risks), len(raised))}",
        errors(preview, budget / 5),
        within((f"⚠️ {code(text)}" for text in preview.warnings), budget / 20, "warnings", "\n\n"),
        section("GPUs and cost", within(_table(old, new), budget / 10, "rows")),
        _left_out(old, new),
        f"List prices of {AS_OF} unless overridden, for machines only.",
        section("Raised limits", within((f"- {code(r)}" for r in raised), budget / 10, "lines")),
        section("Risks", within(risky, budget / 5, "risks")),
    ]
    text = "\n\n".join(filter(None, sections))
    rest = section("Changes", changes(preview.changes, budget - size(text)))
    return f"{text}\n\n{rest}".strip() + "\n"


def errors(preview: Preview, budget: float) -> str:
    most = None if math.isinf(budget) else MAX_ERROR
    causes = (block(error, most=most) for error in preview.outcome.errors)
    return within(causes, budget, "errors", "\n\n")


def changes(steps: list[Change], budget: float) -> str:
    """A list by component, and then the diffs: those of workflows and runners first."""
    by_component: dict[str, list[Change]] = defaultdict(list)
    for change in sorted(steps, key=lambda change: change.urn):
        by_component[_component(change)].append(change)
    lines = (
        f"\n**{component}**\n\n" * (change is group[0]) + f"- {_line(change)}"
        for component, group in sorted(by_component.items())
        for change in group
    )
    budget -= CLOSING_LINES
    overview = within(lines, budget / 2, "changes").lstrip()

    most = None if math.isinf(budget) else MAX_DIFF
    in_order = sorted(steps, key=lambda c: (not c.old, c.type.startswith("gcp:"), c.urn))
    diffs = (
        f"{_line(change)}\n\n{block(text, 'diff', most)}"
        for change in in_order
        if (text := diff(change))
    )
    shown = within(diffs, budget - size(overview) if overview else 0, "diffs", "\n\n")
    folded = f"<details><summary>Diffs</summary>\n\n{shown}\n\n</details>" if shown else ""
    return f"{overview}\n\n{folded}".strip()


def _verdict(preview: Preview, risks: int, raised: int) -> str:
    if not preview.outcome.ok:
        return "❌ refused by policy" if preview.is_complete else "❌ the preview failed"
    counts = Counter(change.op for change in preview.changes)
    steps = ", ".join(f"{counts[op]:,} to {op}" for op in CHANGING if counts[op])
    notes = [f"{risks:,} with a risk"] * bool(risks) + ["limits raised"] * bool(raised)
    summary = steps or "no change to any resource"
    return f"⚠️ {summary} ({', '.join(notes)})" if notes else f"✅ {summary}"


def _table(old: totals.Totals, new: totals.Totals | None) -> Iterator[str]:
    yield "| | Before | After | Limit |\n|---|--:|--:|--:|"
    for label in sorted({*old.gpus, *(new.gpus if new else ())}):
        peak, limit = (new.gpus[label], new.limits.get(label)) if new else (None, None)
        yield _row(f"{label} GPUs at peak", old.gpus[label], peak, limit, str)
    ceiling = new.terms.limits.monthly_usd if new and new.terms else None
    yield _row("A month, idle", old.idle_usd, new.idle_usd if new else None, None, usd)
    yield _row("A month at peak", old.peak_usd, new.peak_usd if new else None, ceiling, usd)


def _left_out(old: totals.Totals, new: totals.Totals | None) -> str:
    names = sorted({*old.left_out, *(new.left_out if new else ())})
    why = "⚠️ These figures are too low. A count or a price is unknown or secret for"
    return f"{why}: {listed([code(name) for name in names])}." if names else ""


def _row(
    title: str, old: float, new: float | None, limit: float | None, show: Callable[[float], str]
) -> str:
    after = "unknown" if new is None else show(new)
    if new is not None and new != old:
        after = f"**{after}** ({'+' if new > old else '-'}{show(abs(new - old))})"
    bound = "" if limit is None else show(limit) + " ❌" * (new is not None and new > limit)
    return f"| {title} | {show(old)} | {after} | {bound} |"


def _line(change: Change) -> str:
    why = f", because of {code(', '.join(change.forced_by))}" if change.forced_by else ""
    kept = " (it stays, unmanaged)" * change.is_retained
    return f"{change.op} {code(change.kind)} {code(change.name)}{why}{kept}"


def _component(change: Change) -> str:
    parent = (change.new or change.old).get("parent")
    if not parent or type_of(parent) == STACK:
        return "Outside any component"
    return f"{code(type_of(parent).rpartition(':')[2])} {code(name_of(parent))}"


def section(title: str, body: str) -> str:
    return f"### {title}\n\n{body}" if body else ""
