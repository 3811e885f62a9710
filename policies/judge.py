"""Applies the rules to one run of the engine: its settings, its waivers and what it has seen."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from greenflag.resources.model import Resource
from greenflag.settings.limits import RuleName, lapse_note
from greenflag.settings.problems import SettingsError
from greenflag.settings.terms import Terms, read_terms

from . import access, containers, federation, plaintext, quota, runners, workflows
from .rule import ResourceRule, Rule, Stack, StackRule

RULES: tuple[Rule, ...] = (
    *quota.RULES,
    *runners.RULES,
    *containers.RULES,
    *access.RULES,
    *federation.RULES,
    *plaintext.RULES,
    *workflows.RULES,
)
TAKE_LIMITS = ("gpu-quota", "monthly-cost")


class Judge:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self._unreported: list[str] = []
        self._configured: set[RuleName] = set()
        try:
            terms = read_terms(config)
        except SettingsError as error:
            terms = Terms()
            self._unreported.append(str(error))
        self.stack = Stack(config, terms)

    def configure(self, rule: RuleName, given: Mapping[str, Any] | None) -> None:
        """Takes a rule's part of `--policy-pack-config`."""
        if not given or rule in self._configured:
            return
        self._configured.add(rule)
        where = f"--policy-pack-config for {rule}"
        if rule not in TAKE_LIMITS:
            self._unreported.append(f"{where} is not used. Put limits under gpu-quota.")
            return
        try:
            self.stack.pack_limits[rule] = read_terms({"greenflag:limits": given}).limits
        except SettingsError as error:
            self._unreported += [
                f"{where}: {key.removeprefix('greenflag:limits.')} {message}"
                for key, message in error.problems
            ]

    def of_resource(self, rule: ResourceRule, resource: Resource) -> Iterator[tuple[str, str]]:
        """Each violation as a message and a URN. `resource` must be in the inventory."""
        found = ((resource, message) for message in rule.check(resource, self.stack))
        return self._unwaived(rule.name, found)

    def of_stack(self, rule: StackRule) -> Iterator[tuple[str, str]]:
        return self._unwaived(rule.name, rule.check(self.stack))

    def _unwaived(
        self, rule: RuleName, found: Iterable[tuple[Resource, str]]
    ) -> Iterator[tuple[str, str]]:
        # Settings that cannot be read fail the run, so that no limit is dropped in silence.
        while self._unreported:
            yield self._unreported.pop(0), ""
        for resource, message in found:
            names = (resource.name, resource.urn)
            if not self.stack.waives(rule, *names):
                lapsed = lapse_note(self.stack.terms.waivers, rule, *names)
                yield f"{resource.name}: {message}{lapsed}", resource.urn
