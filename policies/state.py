"""Tracks the deployed resources during a partial update, or one with no preview."""

from collections.abc import Iterable, Sequence

from greenflag.audit.inventory import Inventory
from greenflag.audit.model import Resource
from greenflag.audit.state import state_dependencies, state_resources
from greenflag.clients.pulumi_cli.state import StateEntry


class DeployedState:
    """The resources of the state, each until the program registers it again.

    The engine shows a pack only what the program registers. `--target` also leaves behind what the
    program has dropped, and with `--skip-preview` a new resource may come before the old ones.
    """

    def __init__(
        self, entries: Sequence[StateEntry], *, is_partial: bool, skips_preview: bool
    ) -> None:
        self.is_partial, self.skips_preview = is_partial, skips_preview
        self.inventory = Inventory(state_resources(entries))
        self.inventory.link(state_dependencies(entries))
        self.changed: set[str] = set()
        """The URNs that the program has registered with other inputs than the state's."""

    def update(self, resource: Resource, aliases: Iterable[str]) -> None:
        """Replaces the state's version of a resource, under its URN or any of its aliases."""
        urns = [resource.urn, *aliases]
        before = [self.inventory.resources[urn] for urn in urns if urn in self.inventory.resources]
        if not any(each.props == resource.props for each in before):
            self.changed.add(resource.urn)
        for urn in urns:
            self.inventory.remove(urn)
        self.inventory.add(resource)
