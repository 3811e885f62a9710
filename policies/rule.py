"""What a rule is, and what it may know about the stack."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from greenflag.audit.inventory import Inventory
from greenflag.audit.model import Resource
from greenflag.audit.nodes.clusters import Dependencies
from greenflag.data import Location
from greenflag.policies.state import LastingState
from greenflag.settings.limits import Limits, Quota
from greenflag.settings.policy_config import PolicyConfig
from greenflag.settings.waivers import RuleName


@dataclass
class StackInputs:
    """Holds inputs. The engine gives stack rules outputs, which a preview mostly does not know."""

    config: Mapping[str, Any]
    terms: PolicyConfig
    pack_limits: dict[RuleName, Limits] = field(default_factory=dict)
    """From `--policy-pack-config`."""
    inventory: Inventory = field(default_factory=Inventory)
    """The resources so far. In a resource rule, the last of them is the one being judged."""
    lasting: LastingState | None = None
    """In a partial update, or one with no preview."""
    secret_paths: dict[str, list[Location]] = field(default_factory=dict)
    """By URN: the inputs that the program marked as secret."""
    reported: set[str] = field(default_factory=set)
    """The refusals of totals so far, which a stack rule does not repeat."""

    def add(self, resource: Resource, aliases: Iterable[str] = ()) -> None:
        self.inventory.add(resource)
        if self.lasting:
            self.lasting.update(resource, aliases)

    def link(self, dependencies: Dependencies) -> None:
        self.inventory.link(dependencies)
        if self.lasting:
            self.lasting.inventory.link(dependencies)

    @property
    def bounds(self) -> list[Quota]:
        return [quota for limits in self._limits for quota in limits.all_quotas]

    @property
    def ceiling(self) -> float | None:
        given = [limits.monthly_usd for limits in self._limits if limits.monthly_usd is not None]
        return min(given, default=None)

    @property
    def _limits(self) -> list[Limits]:
        return [self.terms.limits, *self.pack_limits.values()]


@dataclass(frozen=True)
class ResourceRule:
    """Runs before the resource is created or changed, also with `--skip-preview`.

    A value that a preview does not know is judged in the update, when it is known.
    """

    name: RuleName
    description: str
    check: Callable[[Resource, StackInputs], Iterable[str]]


@dataclass(frozen=True)
class StackRule:
    """Needs every resource, so with `--skip-preview` it runs after they have been created."""

    name: RuleName
    description: str
    check: Callable[[StackInputs], Iterable[tuple[Resource, str]]]
    enabled: bool = True


Rule = ResourceRule | StackRule
