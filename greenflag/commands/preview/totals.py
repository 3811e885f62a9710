"""GPUs and cost before and after a change.

greenflag's own resources are counted from the settings, which alone know warm hours and which
still give a total when the program refuses them. Any others are counted from their inputs.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from greenflag.audit.inventory import Inventory
from greenflag.audit.model import UNKNOWN, Resource
from greenflag.audit.state import state_dependencies, state_resources
from greenflag.clients.pulumi_cli.stack import short_name
from greenflag.clients.pulumi_cli.state import StateEntry, inputs_of
from greenflag.commands.preview.preview import Preview
from greenflag.hardware.gpus import GPUS
from greenflag.settings.policy_config import PolicyConfig, read_policy_config
from greenflag.stack.fleet.capacity import NodeGroup
from greenflag.stack.fleet.cost import node_hour_usd
from greenflag.stack.fleet.footprint import Footprint, footprint
from greenflag.stack.validation.parse import parse_settings

OURS = "greenflag:index:"
NO_LIMITS = {"greenflag:limits": {"gpus": dict.fromkeys(GPUS, 10_000)}, "greenflag:waivers": []}
"""Replaces the real ones, so that settings which exceed them still give a total."""


@dataclass(frozen=True)
class Totals:
    gpus: Counter[str]
    """At peak, by the label of a limit."""
    idle_usd: float
    peak_usd: float
    left_out: tuple[str, ...]
    """The resources whose GPUs or price are unknown. With any, the figures are lower bounds."""

    @property
    def is_priced(self) -> bool:
        """False if the total is $0 although there are GPUs, or may be."""
        return self.peak_usd > 0 or not (self.left_out or any(self.gpus.values()))


def before(preview: Preview) -> Totals:
    """What the deployed stack adds up to."""
    record, policy_config = preview.deployed_footprint, preview.deployed_policy_config
    if record is None or policy_config is None:
        return _totals(preview, preview.state, preview.policy_config or PolicyConfig())
    others = _totals(preview, preview.state, policy_config, ours=())
    others.gpus.update({label: int(peak) for label, peak in record["gpus"].items()})
    idle, peak = others.idle_usd + record["idleUsd"], others.peak_usd + record["peakUsd"]
    return replace(others, idle_usd=idle, peak_usd=peak)


def after(preview: Preview) -> Totals | None:
    """What the stack would add up to, or None if the preview did not get far enough to tell.

    Raises SettingsError if the settings cannot be read.
    """
    if (config := preview.result.config) is None:
        return None
    policy_config = read_policy_config(config)
    if "greenflag:pools" not in config:
        return _totals(preview, preview.planned, policy_config) if preview.is_complete else None
    settings = parse_settings({**config, **NO_LIMITS}, short_name(preview.stack))
    entries = preview.planned if preview.is_complete else preview.state
    return _totals(preview, entries, policy_config, ours=footprint(settings).groups)


def _totals(
    preview: Preview,
    entries: Iterable[StateEntry],
    policy_config: PolicyConfig,
    ours: Iterable[NodeGroup] | None = None,
) -> Totals:
    """`ours`, if given, stands for the resources of greenflag's components."""

    def is_counted(resource: Resource) -> bool:
        return ours is None or OURS not in resource.urn.split("::", 3)[2]

    inventory = _inventory(preview, entries)
    strays, reasons = inventory.strays()
    sources = {group: first for group, (first, *_) in inventory.groups().items()} | strays
    groups = [*(ours or ()), *(group for group, each in sources.items() if is_counted(each))]
    unknown = [
        *(inventory.resources[urn] for urn in inventory.uncountable),
        *reasons,
        *(each for g, each in sources.items() if node_hour_usd(g, policy_config.prices) is None),
    ]
    total = Footprint(
        tuple(groups), policy_config.limits, policy_config.prices, policy_config.waivers
    )
    gpus = Counter({row.label: row.peak for row in total.gpus})
    left_out = tuple(sorted({each.name for each in unknown if is_counted(each)}))
    return Totals(gpus, round(total.idle_usd), round(total.peak_usd), left_out)


def _inventory(preview: Preview, entries: Iterable[StateEntry]) -> Inventory:
    # A preview's events leave out the default provider, and what each input is made from.
    default = {key: (preview.result.config or {}).get(f"gcp:{key}") for key in ("region", "zone")}
    resources = state_resources([{**e, "inputs": inputs_of(e, UNKNOWN)} for e in entries])
    inventory = Inventory(replace(each, provider=each.provider or default) for each in resources)
    inventory.link(state_dependencies(preview.state))
    return inventory
