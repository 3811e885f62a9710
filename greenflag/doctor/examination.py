"""The order of the examination. Each part runs if what it needs could be read."""

import shutil
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

from greenflag.doctor import credentials, google, namespaces, queue, repositories, tools
from greenflag.doctor.finding import Finding, ok, problem
from greenflag.doctor.runner_sets import Namespace
from greenflag.errors import Refused
from greenflag.fleet.topology import RunnerSet, topology
from greenflag.pulumi_cli.project import Project
from greenflag.pulumi_cli.real_stack import RealStack
from greenflag.services.kubectl import KubectlError, kubectl_for
from greenflag.settings import secrets
from greenflag.settings.bounds import is_encrypted
from greenflag.settings.files import read_stack_file
from greenflag.settings.parse import decode, parse_settings
from greenflag.settings.problems import SettingsError
from greenflag.settings.stack import Settings

UNSEEN = "its cluster could not be examined. Mend that first."


def examine(project: Project, stack: str, file: Path) -> Iterator[Finding]:
    """`stack` may be qualified, as in `organization/project/prod`."""
    try:
        stored = project.defaults | read_stack_file(file, project.name)
        settings = parse_settings(stored, stack.rpartition("/")[2])
    except SettingsError as error:
        yield from (problem(*each) for each in error.problems)
        return
    yield ok("settings", f"{file.name} is valid and within its limits")
    yield from tools.examine(settings)

    sealed = [key for key, value in stored.items() if is_encrypted(value)]
    config = {key: value for key, value in stored.items() if key not in sealed}
    outputs: dict[str, Any] = {}
    try:
        real = RealStack(project.root, stack)
        outputs = real.outputs()
        config = real.config(file) if sealed else config
    except Refused as error:
        yield problem("state", str(error))
    else:
        yield ok("state", "the stack is deployed" if outputs else "the stack is not deployed yet")
    config |= decode(config)
    unread = tuple(key for key in sealed if key not in config)
    for each in secrets.problems(settings, config, sealed):
        if not each.key.startswith(unread):
            yield problem(*each)

    github = yield from credentials.provisioner(settings, config)
    yield from credentials.runner_app(settings, config)
    if github:
        yield from repositories.examine(settings, github, deployed=bool(outputs))
    if settings.gke_pools:
        yield from google.examine(settings, config)
    reasons = yield from _sites(settings, outputs)
    if github and outputs:
        yield from queue.examine(settings, github, reasons)


def _sites(
    settings: Settings, outputs: Mapping[str, Any]
) -> Generator[Finding, None, dict[str, str]]:
    """Returns, by label, why a job would wait."""
    reasons: dict[str, list[str]] = {}
    for site, sets in topology(settings).items():
        found: dict[str, str] = {}
        if shutil.which("kubectl") and (site.context or outputs):
            try:
                with kubectl_for(site, outputs.get("kubeconfig")) as kubectl:
                    if site.context:
                        yield from namespaces.examine(settings, site, sets, kubectl)
                    if outputs:
                        found = yield from _runners(Namespace(kubectl), sets)
            except KubectlError as error:
                yield problem(site.name, f"its runners cannot be read: {error} Check your access.")
        for runners in sets:
            reason = f"in {site.name}, {found.get(runners.label, UNSEEN)}"
            reasons.setdefault(runners.label, []).append(reason)
    return {label: " And ".join(each) for label, each in reasons.items()}


def _runners(
    namespace: Namespace, sets: list[RunnerSet]
) -> Generator[Finding, None, dict[str, str]]:
    reasons = {}
    for runners in sets:
        faults = list(namespace.faults(runners))
        yield from (problem(runners.label, fault) for fault in faults)
        if not faults:
            yield ok(runners.label, "is deployed, and nothing is stuck")
        reasons[runners.label] = faults[0] if faults else namespace.waiting(runners)
    return reasons
