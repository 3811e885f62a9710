"""Writes the terminal report of a rehearsal that passed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from io import StringIO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from greenflag.clients.pulumi_cli.state import StateEntry, entries_of, kind_of, name_of
from greenflag.commands.preview import totals
from greenflag.commands.preview.limits import gpu_limits
from greenflag.commands.rehearsal.run import Rehearsal, RehearsalInputs
from greenflag.settings.secrets import remedy
from greenflag.stack.fleet.cost import usd
from greenflag.stack.fleet.footprint import footprint

WIDTH = 100


def report(rehearsal: Rehearsal, written: Iterable[str]) -> str:
    """The report, with ANSI styles. `written` has the paths of the files that were written."""
    entries = entries_of(rehearsal.state)
    resources = [each for each in entries if not each["type"].startswith("pulumi:providers:")]
    warnings = dict.fromkeys(text for result in rehearsal.results for text in result.warnings)
    commands = [remedy(path).removeprefix("Run: ") for path in rehearsal.inputs.missing]

    output = StringIO()
    console = Console(
        file=output, width=WIDTH, force_terminal=True, markup=False, emoji=False, highlight=False
    )
    _print_block(console, "Resources by component", _component_tree(resources))
    _print_block(console, "GPUs and cost", _table(_cost_rows(rehearsal.inputs, entries)))
    _print_lines(console, "Assumed to exist outside the stack", rehearsal.assumed)
    _print_lines(console, "Files written", written)
    _print_lines(console, "Warnings", warnings)
    _print_lines(console, "Secrets to set before a real `pulumi up`", commands)
    count = sum(each["custom"] for each in resources)
    summary = f": {count} resources, no policy refused one, and the second preview was empty."
    console.print(Text.assemble(("Passed", "bold green"), summary))
    console.print("Nothing real was created: stand-ins played GCP, Kubernetes, Docker and GitHub.")
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def _print_block(console: Console, title: str, body: RenderableType) -> None:
    console.print(title, style="bold")
    console.print(Padding(body, (0, 0, 1, 2)))


def _print_lines(console: Console, title: str, lines: Iterable[str]) -> None:
    """Prints a section unless it is empty. Lines are not wrapped, so that they can be copied."""
    if body := "".join(f"  {line}\n" for line in lines):
        console.print(title, style="bold")
        console.print(body, soft_wrap=True)


def _table(rows: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _component_tree(entries: list[StateEntry]) -> Tree:
    """A node for each component, with a count of its own resources by kind."""
    children: dict[str | None, list[StateEntry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry["urn"]):
        children[entry.get("parent")].append(entry)

    def kinds_under(parent: StateEntry) -> Iterator[str]:
        for child in children[parent["urn"]]:
            if child["custom"]:
                yield kind_of(child["type"])
                yield from kinds_under(child)

    def subtree(component: StateEntry) -> Tree:
        counts = sorted(Counter(kinds_under(component)).items())
        kinds = ", ".join(f"{kind}({count})" if count > 1 else kind for kind, count in counts)
        tree = Tree(_table([(_label(component), kinds)]))
        tree.children = [subtree(each) for each in children[component["urn"]] if not each["custom"]]
        return tree

    return subtree(next(entry for entry in children[None] if not entry["custom"]))


def _label(component: StateEntry) -> str:
    """A component's kind, with the part of its name that neither that nor its parent gives."""
    kind = kind_of(component["type"])
    parent = name_of(component["parent"]) if "parent" in component else ""
    name = name_of(component["urn"]).removeprefix(parent).lstrip("-/")
    return kind if name in kind.lower() else f"{kind} {name}"


def _cost_rows(inputs: RehearsalInputs, entries: list[StateEntry]) -> Iterator[tuple[str, str]]:
    settings, policy_config = inputs.settings, inputs.policy_config
    total = totals.count(
        totals.inventory_of(entries, state=entries, config=inputs.config),
        policy_config,
        pipeline_groups=footprint(settings).groups if settings else None,
    )
    limits = gpu_limits(policy_config)
    for label, peak in total.gpus.items():
        yield label, f"{peak} at peak, {_against(limits.get(label))}"
    ceiling = policy_config.limits.monthly_usd
    limit = _against(None if ceiling is None else usd(ceiling))
    yield "a month", f"{usd(total.idle_usd)} idle and {usd(total.peak_usd)} at peak, {limit}"
    if total.left_out:
        yield "", f"A count or a price is unknown for: {', '.join(total.left_out)}."
    existing_pools = settings.existing_pools if settings else {}
    for name, pool in sorted(existing_pools.items()):
        if pool.usd_per_gpu_hour is None:
            yield "", f"The pool {name} has no usdPerGpuHour, so it counts at Google's list price."


def _against(limit: int | str | None) -> str:
    return "with no limit" if limit is None else f"against a limit of {limit}"
