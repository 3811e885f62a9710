"""GPUs, cost and limits before and after a change.

greenflag's own resources are counted from the settings, which alone know warm hours and which
still give a total when the program refuses them. Any others are counted from their inputs.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from greenflag.fleet.capacity import Group, usage
from greenflag.fleet.cost import node_hour_usd, usd
from greenflag.fleet.footprint import Footprint, footprint
from greenflag.fleet.gpus import GPUS
from greenflag.pulumi_cli.urns import STACK, name_of
from greenflag.resources.inventory import Inventory
from greenflag.resources.model import UNKNOWN, Resource, known
from greenflag.review.preview import Entry, Preview, inputs_of
from greenflag.settings.parse import parse_settings
from greenflag.settings.problems import SettingsError
from greenflag.settings.terms import Terms, read_terms

OURS = "greenflag:index:"
NO_LIMITS = {"gpus": dict.fromkeys(GPUS, 10_000)}


@dataclass(frozen=True)
class Totals:
    gpus: Counter[str]
    """At peak, by the label of a limit."""
    idle_usd: float
    peak_usd: float
    terms: Terms | None
    """None for a stack that has not recorded them."""
    left_out: tuple[str, ...]
    """The resources whose GPUs or price are unknown. With any, the figures are lower bounds."""

    @property
    def limits(self) -> dict[str, int | None]:
        return _limits(self.terms) if self.terms else {}


def before(preview: Preview) -> Totals:
    outputs = next((e.get("outputs") for e in preview.state if e["type"] == STACK), None)
    record = known(outputs, "footprint")
    if known(record, "version") != 1:
        return replace(_totals(preview, preview.state, preview.terms or Terms()), terms=None)
    terms = read_terms({f"greenflag:{key}": record[key] for key in Terms.model_fields})
    others = _totals(preview, preview.state, terms, ours=())
    others.gpus.update({label: int(peak) for label, peak in record["gpus"].items()})
    idle, peak = others.idle_usd + record["idleUsd"], others.peak_usd + record["peakUsd"]
    return replace(others, idle_usd=idle, peak_usd=peak)


def after(preview: Preview) -> Totals | None:
    """None if neither the settings nor the preview got far enough to tell."""
    config, terms = preview.config, preview.terms
    if config is None or terms is None:
        return None
    if "greenflag:pools" not in config:
        return _totals(preview, preview.planned, terms) if preview.is_complete else None
    try:
        settings = parse_settings({**config, "greenflag:limits": NO_LIMITS}, preview.stack)
    except SettingsError:
        return None
    entries = preview.planned if preview.is_complete else preview.state
    return _totals(preview, entries, terms, ours=footprint(settings).groups)


def loosened(old: Terms, new: Terms) -> Iterator[str]:
    """Each way in which the change lets more through than the stack did."""
    was, now = _limits(old), _limits(new)
    for label in sorted({*was, *now}):
        if label not in was and " " not in label:
            yield f"{label} GPUs: newly allowed, up to {now[label]}"
        elif label not in now and " " in label:
            yield f"{label} GPUs: the limit of {was[label]} is removed"
        elif label in was and (now.get(label) or 0) > (was[label] or 0):
            yield f"{label} GPUs: {was[label]} → {now[label]}"
    old_usd, new_usd = old.limits.monthly_usd, new.limits.monthly_usd
    if old_usd is not None and (new_usd is None or new_usd > old_usd):
        yield f"monthly ceiling: {usd(old_usd)} → {'none' if new_usd is None else usd(new_usd)}"
    if old.prices != new.prices:
        yield f"prices: {_prices(old)} → {_prices(new)}"
    for waiver in new.waivers:
        if not any(
            (each.rule, each.resource) == (waiver.rule, waiver.resource)
            and each.until >= waiver.until
            for each in old.waivers
        ):
            rule, resource = waiver.rule, waiver.resource
            yield f"waives {rule} for {resource} until {waiver.until}: {waiver.reason}"


def _prices(terms: Terms) -> str:
    return terms.prices.model_dump_json(exclude_defaults=True).replace("{}", "list prices")


def _limits(terms: Terms) -> dict[str, int | None]:
    return {row.label: row.limit for row in usage((), terms.limits.bounds)}


def _totals(
    preview: Preview, entries: Iterable[Entry], terms: Terms, ours: Iterable[Group] | None = None
) -> Totals:
    """`ours`, if given, stands for the resources of greenflag's components."""

    def is_counted(resource: Resource) -> bool:
        return ours is None or OURS not in resource.urn.split("::", 3)[2]

    inventory = _inventory(entries, preview.config or {})
    strays, reasons = inventory.strays()
    sources = {group: first for group, (first, *_) in inventory.groups().items()} | strays
    groups = [*(ours or ()), *(group for group, each in sources.items() if is_counted(each))]
    unknown = [
        *(inventory.resources[urn] for urn in inventory.uncountable),
        *reasons,
        *(each for g, each in sources.items() if node_hour_usd(g, terms.prices) is None),
    ]
    total = Footprint(tuple(groups), terms.limits, terms.prices, terms.waivers)
    gpus = Counter({row.label: row.peak for row in total.gpus})
    left_out = tuple(sorted({each.name for each in unknown if is_counted(each)}))
    return Totals(gpus, round(total.idle_usd), round(total.peak_usd), terms, left_out)


def _inventory(entries: Iterable[Entry], config: Mapping[str, Any]) -> Inventory:
    provider = {key: config.get(f"gcp:{key}") for key in ("region", "zone")}
    return Inventory(
        Resource(e["type"], name_of(e["urn"]), e["urn"], inputs_of(e, UNKNOWN), provider)
        for e in entries
        if not e.get("external") and not e.get("delete")
    )
