"""Serves the rules to the Pulumi engine."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pulumi
import pulumi_policy as sdk
from pulumi_policy.proxy import UnknownValueError

from greenflag.resources.model import UNKNOWN, Resource
from greenflag.settings.problems import Location

from .judge import RULES, Judge
from .rule import ResourceRule, Rule, StackRule

Level = sdk.EnforcementLevel


def serve() -> None:
    """Never returns."""
    adapter = _Adapter(Judge(pulumi.runtime.get_config_env()))
    sdk.PolicyPack("greenflag", [adapter.policy(rule) for rule in RULES], Level.MANDATORY)


class _Adapter:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._inventory = judge.stack.inventory
        # Newer engines judge resources in parallel, and each must see the total of those before.
        self._lock = threading.Lock()

    def policy(self, rule: Rule) -> sdk.Policy:
        if isinstance(rule, StackRule):
            return self._stack_policy(rule)
        return self._resource_policy(rule)

    def _resource_policy(self, rule: ResourceRule) -> sdk.Policy:
        def validate(args: sdk.ResourceValidationArgs, report: sdk.ReportViolation) -> None:
            with self._lock:
                self._judge.configure(rule.name, args.get_config())
                for message, urn in self._judge.of_resource(rule, self._resource(args)):
                    report(message, urn)

        if rule.name != "no-plaintext-secrets":
            return sdk.ResourceValidationPolicy(rule.name, rule.description, validate)
        # Only a remediation is told which inputs are secret. This one changes nothing, and the
        # engine treats the violations that remain after it as mandatory.
        return sdk.ResourceValidationPolicy(
            rule.name, rule.description, validate, Level.REMEDIATE, remediate=self._note_secrets
        )

    def _stack_policy(self, rule: StackRule) -> sdk.Policy:
        def validate(args: sdk.StackValidationArgs, report: sdk.ReportViolation) -> None:
            self._judge.configure(rule.name, args.get_config())
            for message, urn in self._judge.of_stack(rule):
                report(message, urn)

        level = Level.MANDATORY if rule.enabled else Level.DISABLED
        return sdk.StackValidationPolicy(rule.name, rule.description, validate, level)

    def _resource(self, args: sdk.ResourceValidationArgs) -> Resource:
        if args.urn not in self._inventory.resources:
            provider = _plain(args.provider.props) if args.provider else {}
            props, ignored = _plain(args.props), tuple(args.opts.ignore_changes)
            self._inventory.add(
                Resource(args.resource_type, args.name, args.urn, props, provider, ignored)
            )
        return self._inventory.resources[args.urn]

    def _note_secrets(self, args: sdk.ResourceValidationArgs) -> None:
        self._judge.stack.secret_paths[args.urn] = list(_secret_paths(args.props, ()))


def _plain(value: Any) -> Any:
    """The SDK's proxies as maps and lists. Left to itself, it skips a rule at an unknown value."""
    if isinstance(value, Mapping):
        return {key: _child(value, key) for key in value}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_child(value, index) for index in range(len(value))]
    return value


def _child(parent: Any, key: str | int) -> Any:
    try:
        return _plain(parent[key])
    except UnknownValueError:
        return UNKNOWN


def _secret_paths(value: Any, path: Location) -> Iterator[Location]:
    if isinstance(value, sdk.Secret):
        yield path
    elif isinstance(value, Mapping):
        # The proxy unwraps secrets as they are read. Its target still has them.
        for key, item in value["__target"].items():
            yield from _secret_paths(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _secret_paths(item, (*path, index))
