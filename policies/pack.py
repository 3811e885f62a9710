"""Connects the rules to Pulumi's policy SDK."""

import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pulumi
import pulumi_policy as sdk
from pulumi_policy.proxy import UnknownValueError

from greenflag.audit.model import UNKNOWN, Resource
from greenflag.clients.pulumi_cli.invocation import Invocation
from greenflag.data import Location
from greenflag.errors import UserError
from greenflag.policies.evaluator import RULES, PolicyEvaluator
from greenflag.policies.rule import ResourceRule, Rule, StackRule
from greenflag.policies.state import DeployedState

Level = sdk.EnforcementLevel


def serve() -> None:
    """Runs the policy pack's server for the Pulumi engine. It never returns."""
    evaluator = PolicyEvaluator(pulumi.runtime.get_config_env())
    try:
        _read_command_line(evaluator)
    except UserError as error:
        evaluator.fail(str(error))
    adapter = _Adapter(evaluator)
    sdk.PolicyPack("greenflag", [adapter.policy(rule) for rule in RULES], Level.MANDATORY)


def _read_command_line(evaluator: PolicyEvaluator) -> None:
    """Reads what Pulumi does not pass to a pack from the `pulumi` command line.

    That is whether the update is partial or has no preview, in which case the state is loaded, and
    the rule names in `--policy-pack-config`.
    """
    invocation = Invocation.current()
    if invocation is None:
        raise UserError(
            "The pack cannot read the `pulumi` process that started it, and so cannot tell "
            "whether this update is partial. Run the CLI under its own name, and where its "
            "plugins may read its command line."
        )
    if invocation.is_partial or invocation.skips_preview:
        organization = os.environ.get("PULUMI_ORGANIZATION", "organization")
        stack = f"{organization}/{os.environ['PULUMI_PROJECT']}/{os.environ['PULUMI_STACK']}"
        entries = invocation.lasting_state(stack)
        evaluator.stack.deployed = DeployedState(
            entries, is_partial=invocation.is_partial, skips_preview=invocation.skips_preview
        )
    folder = Path(str(sys.modules["__main__"].__file__)).parent
    # A pipe can be read only once, and that is for the engine to do.
    if (file := invocation.config_of(folder)) and file.is_file():
        with suppress(ValueError):  # The engine reports a file that is not JSON.
            evaluator.check_rule_names(json.loads(file.read_bytes()))


class _Adapter:
    """Turns rules into the SDK's policies, and the SDK's arguments into resources."""

    def __init__(self, evaluator: PolicyEvaluator) -> None:
        self._evaluator = evaluator
        self._inventory = evaluator.stack.inventory
        # Newer engines check resources in parallel, and each must see the total of those before.
        self._lock = threading.Lock()
        self._is_complete = False

    def policy(self, rule: Rule) -> sdk.Policy:
        if isinstance(rule, StackRule):
            return self._stack_policy(rule)
        return self._resource_policy(rule)

    def _resource_policy(self, rule: ResourceRule) -> sdk.Policy:
        def validate(args: sdk.ResourceValidationArgs, report: sdk.ReportViolation) -> None:
            with self._lock:
                self._evaluator.configure(rule.name, args.get_config())
                for message, urn in self._evaluator.check_resource(rule, self._resource(args)):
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
            self._evaluator.configure(rule.name, args.get_config())
            self._complete(args.resources)
            for message, urn in self._evaluator.check_stack(rule):
                report(message, urn)

        level = Level.MANDATORY if rule.enabled else Level.DISABLED
        return sdk.StackValidationPolicy(rule.name, rule.description, validate, level)

    def _resource(self, args: sdk.ResourceValidationArgs | sdk.PolicyResource) -> Resource:
        if args.urn not in self._inventory.resources:
            provider = args.provider
            resource = Resource(
                type=args.resource_type,
                name=args.name,
                urn=args.urn,
                props=_plain(args.props),
                provider=_plain(provider.props) if provider else {},
                ignore_changes=tuple(args.opts.ignore_changes),
                provider_urn=provider.urn if provider else "",
                is_component=provider is None,
            )
            self._evaluator.stack.add(resource, args.opts.aliases)
        return self._inventory.resources[args.urn]

    def _complete(self, resources: Sequence[sdk.PolicyResource]) -> None:
        """Adds what only stack rules are given: dependencies, and resources being imported."""
        if self._is_complete:
            return
        self._is_complete = True
        deployed, dependencies = self._evaluator.stack.deployed, {}
        for resource in resources:
            # Newer engines also list what a partial update leaves, whose inputs the state has.
            if not (deployed and resource.urn in deployed.inventory.resources):
                self._resource(resource)
            dependencies[resource.urn] = {
                key: [source.urn for source in sources]
                for key, sources in resource.property_dependencies.items()
            }
        self._evaluator.stack.link(dependencies)

    def _note_secrets(self, args: sdk.ResourceValidationArgs) -> None:
        self._evaluator.stack.secret_paths[args.urn] = list(_secret_paths(args.props, ()))


def _plain(value: Any) -> Any:
    """Converts the SDK's proxies to maps and lists, with UNKNOWN for each unknown value.

    Otherwise the SDK would skip the whole rule at the first unknown value that it reads.
    """
    if isinstance(value, pulumi.StringAsset):
        return value.text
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
