"""The two kinds of rule, and the data that rules are given."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from greenflag.audit.inventory import Inventory
from greenflag.audit.model import Resource
from greenflag.audit.nodes.clusters import Dependencies
from greenflag.data import Location
from greenflag.policies.state import DeployedState
from greenflag.settings.limits import Limits, Quota
from greenflag.settings.policy_config import PolicyConfig
from greenflag.settings.waivers import RuleName


@dataclass
class StackInputs:
    """The stack's config and its resources' inputs, as the rules see them.

    The pack collects inputs itself, because the engine gives stack rules only outputs, which are
    mostly unknown in a preview.
    """

    config: Mapping[str, Any]
    policy_config: PolicyConfig
    pack_limits: dict[RuleName, Limits] = field(default_factory=dict)
    """The limits from `--policy-pack-config`, by rule."""
    inventory: Inventory = field(default_factory=Inventory)
    """The resources so far. In a resource rule, the last of them is the one being checked."""
    deployed: DeployedState | None = None
    """The state, which is loaded only for a partial update or one with no preview."""
    secret_paths: dict[str, list[Location]] = field(default_factory=dict)
    """By URN: the inputs that the program marked as secret."""
    reported: set[str] = field(default_factory=set)
    """The refusals of totals so far, which a stack rule does not repeat."""

    def add(self, resource: Resource, aliases: Iterable[str] = ()) -> None:
        self.inventory.add(resource)
        if self.deployed:
            self.deployed.update(resource, aliases)

    def link(self, dependencies: Dependencies) -> None:
        self.inventory.link(dependencies)
        if self.deployed:
            self.deployed.inventory.link(dependencies)

    @property
    def quotas(self) -> list[Quota]:
        """Every GPU limit, from the settings and from `--policy-pack-config`."""
        return [quota for limits in self._limits for quota in limits.all_quotas]

    @property
    def monthly_usd(self) -> float | None:
        """The lowest limit on monthly cost, from the settings and from `--policy-pack-config`."""
        given = [limits.monthly_usd for limits in self._limits if limits.monthly_usd is not None]
        return min(given, default=None)

    @property
    def _limits(self) -> list[Limits]:
        return [self.policy_config.limits, *self.pack_limits.values()]


@dataclass(frozen=True)
class ResourceRule:
    """A rule that checks one resource before it is created or changed, also with `--skip-preview`.

    A value that is unknown in a preview is checked in the update, when it is known.
    """

    name: RuleName
    description: str
    check: Callable[[Resource, StackInputs], Iterable[str]]


@dataclass(frozen=True)
class StackRule:
    """A rule that checks all resources together.

    With `--skip-preview`, it runs only after they have been created.
    """

    name: RuleName
    description: str
    check: Callable[[StackInputs], Iterable[tuple[Resource, str]]]
    enabled: bool = True


Rule = ResourceRule | StackRule
