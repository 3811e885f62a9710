"""The most that a partial update of a greenflag stack can leave running."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from greenflag.audit.inventory import Inventory
from greenflag.audit.pods.external_gpus import read_external_gpus, uses_external_gpus
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.capacity import ExternalGpus, NodeGroup
from greenflag.stack.fleet.footprint import external_gpus_of, footprint


def worst_case(settings: Settings, state: Inventory) -> list[NodeGroup]:
    """Each pool and runner set at the larger of its sizes in the settings and in the state."""
    largest: dict[tuple[object, ...], NodeGroup] = {}
    declared = [group for group in footprint(settings).groups if not group.is_external]
    for group in (*declared, *(nodes.group for nodes in state.supply.nodes)):
        # A pool whose GPU or capacity type changes may end as either, so it counts as both.
        key = (group.name, group.gpu, group.capacity)
        largest[key] = max(largest.get(key, group), group, key=lambda g: (g.peak_gpus, g.max_nodes))
    return [*largest.values(), *_rented(settings, state)]


def _rented(settings: Settings, state: Inventory) -> Iterator[NodeGroup]:
    """Runner sets are updated one by one, so each counts at its own larger size."""
    declared: Counter[tuple[ExternalGpus, str]] = Counter()
    for name, runner in settings.runners.items():
        if pool := settings.existing_pools.get(runner.pool[0]):
            terms = external_gpus_of(settings, runner.pool[0], pool)
            declared[_unpriced(terms), settings.label(name)] += runner.max * runner.gpus
    deployed: Counter[tuple[ExternalGpus, str]] = Counter()
    for pods in state.pod_sets:
        if pods.labels and uses_external_gpus(pods) and pods.resource.urn not in state.uncountable:
            deployed[_unpriced(read_external_gpus(pods)), pods.labels[0]] += (
                pods.most or 0
            ) * pods.gpus

    units: Counter[ExternalGpus] = Counter()
    for (terms, _), larger in (declared | deployed).items():
        units[terms] += larger
    prices = {
        g.name: g.usd_per_gpu_hour
        for g in (*state.demand.rentals.groups, *footprint(settings).groups)
    }
    for terms, total in units.items():
        yield replace(
            terms.group(str(terms.name), total), usd_per_gpu_hour=prices.get(str(terms.name))
        )


def _unpriced(terms: ExternalGpus) -> ExternalGpus:
    """A new price does not make it another pool."""
    return terms.model_copy(update={"usd_per_gpu_hour": None})
