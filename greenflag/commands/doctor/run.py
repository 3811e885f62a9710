"""The order of the examination. Each part runs if what it needs could be read."""

import shutil
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

from greenflag.clients.pulumi_cli.project import Project
from greenflag.clients.pulumi_cli.real_stack import RealStack, short_name
from greenflag.commands.doctor import (
    credentials,
    docker,
    google,
    namespaces,
    queue,
    registry,
    repositories,
    tools,
)
from greenflag.commands.doctor.finding import Diagnosis, ok, problem, warning
from greenflag.commands.doctor.runner_sets import Namespace
from greenflag.commands.kubectl import KubectlError, kubectl_for
from greenflag.errors import GreenflagError, UserError
from greenflag.settings import secrets
from greenflag.settings.bounds import is_encrypted
from greenflag.settings.files import read_stack_file
from greenflag.settings.problems import SettingsError
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.topology import RunnerNamespace, RunnerSetSpec, topology
from greenflag.stack.validation.parse import decode, parse_settings
from greenflag.stack.validation.warnings import warnings

UNSEEN = "its cluster could not be examined. Mend that first."


def examine(project: Project, stack: str, file: Path, read_only: bool) -> Iterator[Diagnosis]:
    """`stack` may be qualified, as in `organization/project/prod`."""
    try:
        stored = project.defaults | read_stack_file(file, project.name)
        settings = parse_settings(stored, short_name(stack))
    except SettingsError as error:
        yield from (problem(*each) for each in error.problems)
        return
    yield ok("settings", f"{file.name} is valid and within its limits")
    yield from (warning(*each) for each in warnings(settings))
    yield from _guarded("programs", tools.examine(settings))

    sealed = [key for key, value in stored.items() if is_encrypted(value)]
    config = {key: value for key, value in stored.items() if key not in sealed}
    state = yield from _guarded("state", _state(RealStack(project.root, stack), file, sealed))
    outputs, decrypted = state or ({}, None)
    config = decrypted or config
    config |= decode(config)
    unread = tuple(key for key in sealed if key not in config)
    for each in secrets.problems(settings, config, sealed):
        if not each.key.startswith(unread):
            yield problem(*each)

    yield docker.examine(config)
    yield from _guarded(registry.SUBJECT, registry.examine(settings, config, read_only))
    github = yield from _guarded("GitHub", credentials.provisioner(settings, config))
    yield from _guarded("greenflag:githubApp", credentials.runner_app(settings, config))
    if github:
        yield from _guarded("forks", repositories.examine(settings, github, bool(outputs)))
    if settings.gke_pools:
        yield from _guarded("Google Cloud", google.examine(settings, config, bool(outputs)))
    reasons = yield from _sites(settings, outputs)
    if github and outputs:
        yield from _guarded("queue", queue.examine(settings, github, reasons))


def _guarded(subject: str, part: Iterator[Diagnosis]) -> Generator[Diagnosis, None, Any]:
    """Runs one part and returns its result, or None if it breaks off, so that the others run."""
    try:
        return (yield from part)
    except GreenflagError as error:
        yield problem(subject, f"could not be examined: {error}")
    except Exception as error:  # A tool or service may answer with data of any shape.
        cause = type(error).__name__  # Its text may quote a secret.
        yield problem(
            subject,
            f"could not be examined: an answer was not of the expected form ({cause}). "
            "Check the tool, address or proxy that it comes from.",
        )
    return None


def _state(
    real: RealStack, file: Path, sealed: list[str]
) -> Generator[Diagnosis, None, tuple[dict[str, Any], dict[str, Any] | None]]:
    """Returns the stack's outputs, and its decrypted config if it has secrets that can be read."""
    outputs: dict[str, Any] = {}
    try:
        outputs = real.outputs()
        decrypted = real.config(file) if sealed else None
    except UserError as error:
        yield problem("state", str(error))
        return outputs, None
    yield ok("state", "the stack is deployed" if outputs else "the stack is not deployed yet")
    return outputs, decrypted


def _sites(
    settings: Settings, outputs: Mapping[str, Any]
) -> Generator[Diagnosis, None, dict[str, str]]:
    """Returns, by label, why a job would wait."""
    reasons: dict[str, list[str]] = {}
    for site, sets in topology(settings).items():
        found = (yield from _guarded(site.name, _site(settings, site, sets, outputs))) or {}
        for runners in sets:
            reason = f"in {site.name}, {found.get(runners.label, UNSEEN)}"
            reasons.setdefault(runners.label, []).append(reason)
    return {label: " And ".join(each) for label, each in reasons.items()}


def _site(
    settings: Settings, site: RunnerNamespace, sets: list[RunnerSetSpec], outputs: Mapping[str, Any]
) -> Generator[Diagnosis, None, dict[str, str]]:
    if not shutil.which("kubectl") or not (site.context or outputs):
        return {}
    try:
        with kubectl_for(site, outputs.get("kubeconfig")) as kubectl:
            if site.context:
                yield from namespaces.examine(settings, site, sets, kubectl)
            if outputs:
                return (yield from _runners(Namespace(kubectl), sets))
    except KubectlError as error:
        yield problem(site.name, f"its runners cannot be read: {error} Check your access.")
    return {}


def _runners(
    namespace: Namespace, sets: list[RunnerSetSpec]
) -> Generator[Diagnosis, None, dict[str, str]]:
    reasons = {}
    for runners in sets:
        faults = list(namespace.faults(runners))
        yield from (problem(runners.label, fault) for fault in faults)
        if not faults:
            yield ok(runners.label, "is deployed, and nothing is stuck")
        reasons[runners.label] = faults[0] if faults else namespace.waiting(runners)
    return reasons
