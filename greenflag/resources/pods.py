"""The pods that Kubernetes resources and runner scale sets start."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from greenflag.pod.labels import ADMISSION_GATE, RUNS_ON
from greenflag.resources.model import UNKNOWN, Resource, entries, items, known, peek

HELM_RELEASE = "kubernetes:helm.sh/v3:Release"
GPU_RESOURCE = re.compile(r"nvidia\.com/(gpu|mig-)")
JOB = ("spec", "jobTemplate", "spec")

# For each kind: where its pod template is, where its count is, and the count by default.
KINDS: dict[str, tuple[tuple[str, ...], tuple[str, ...], int | None]] = {
    "Pod": ((), ("spec", "replicas"), 1),
    "Deployment": (("spec", "template"), ("spec", "replicas"), 1),
    "StatefulSet": (("spec", "template"), ("spec", "replicas"), 1),
    "ReplicaSet": (("spec", "template"), ("spec", "replicas"), 1),
    "ReplicationController": (("spec", "template"), ("spec", "replicas"), 1),
    "DaemonSet": (("spec", "template"), ("spec", "replicas"), None),
    "Job": (("spec", "template"), ("spec", "parallelism"), 1),
    "CronJob": ((*JOB, "template"), (*JOB, "parallelism"), 1),
    "AutoscalingRunnerSet": (("spec", "template"), ("spec", "maxRunners"), None),
}
SUFFIXES = {"": 1, "m": 1e-3} | {
    suffix: base**power
    for base, suffixes in ((1000, "k M G T P"), (1024, "Ki Mi Gi Ti Pi"))
    for power, suffix in enumerate(suffixes.split(), 1)
}


@dataclass(frozen=True, eq=False)
class Pods:
    resource: Resource
    template: Any
    namespace: str
    most: int | None
    """None if nothing caps them, or the cap is not known."""
    labels: tuple[str, ...] = ()
    """What a workflow's `runs-on` may say to reach them."""

    @cached_property
    def containers(self) -> list[dict[str, Any]]:
        return items(self.template, "spec", "containers") + self._init_containers

    @property
    def is_runner(self) -> bool:
        return bool(self.labels) or any(known(each, "name") == "runner" for each in self.containers)

    @cached_property
    def gpu_resources(self) -> set[str]:
        return {
            name
            for container in self.containers
            for side in ("requests", "limits")
            for name, amount in entries(container, "resources", side).items()
            if GPU_RESOURCE.match(name) and quantity(amount) != 0
        }

    @property
    def gpus(self) -> int:
        return int(sum(self.request(name) for name in self.gpu_resources))

    def request(self, name: str) -> float:
        """As the scheduler counts: sidecars add to the containers, and other init containers to
        the sidecars that started before them."""
        sidecars = start_up = 0.0
        for container in self._init_containers:
            if known(container, "restartPolicy") == "Always":
                sidecars += _request(container, name)
            else:
                start_up = max(start_up, sidecars + _request(container, name))
        main = sum(_request(each, name) for each in items(self.template, "spec", "containers"))
        return max(start_up, sidecars + main)

    @property
    def _init_containers(self) -> list[dict[str, Any]]:
        return items(self.template, "spec", "initContainers")


def read_pods(resource: Resource) -> Pods | None:
    props = resource.props
    if resource.type == HELM_RELEASE:
        if not is_scale_set(resource):
            return None
        values = peek(props, "values")
        name = peek(values, "runnerScaleSetName") or peek(props, "name") or resource.name
        return Pods(
            resource,
            peek(values, "template"),
            _namespace(resource, peek(props, "namespace")),
            # The chart leaves out a count that is given as text.
            _count(peek(values, "maxRunners"), None),
            (name, *items(values, "scaleSetLabels")),
        )

    kind = resource.kind.removesuffix("Patch")
    if not resource.type.startswith("kubernetes:") or kind not in KINDS:
        return None
    if kind == "Pod" and {"name": ADMISSION_GATE} in items(props, "spec", "schedulingGates"):
        return None  # It only asks whether the namespace admits runners, and never starts.
    template_path, count_path, default = KINDS[kind]
    template = peek(props, *template_path)
    label = peek(template, "metadata", "annotations", RUNS_ON)
    if kind == "AutoscalingRunnerSet":
        label = peek(props, "spec", "runnerScaleSetName") or peek(props, "metadata", "name")
    return Pods(
        resource,
        template,
        namespace_of(resource),
        _count(peek(props, *count_path), default),
        (label, *items(props, "spec", "runnerScaleSetLabels")) if known(label) else (),
    )


def is_scale_set(release: Resource) -> bool:
    chart = str(known(release.props, "chart"))
    return bool(re.search(r"gha-runner-scale-set(?!-controller)", chart)) or bool(
        known(release.props, "values", "githubConfigUrl")
    )


def namespace_of(resource: Resource) -> str:
    return _namespace(resource, peek(resource.props, "metadata", "namespace"))


def quantity(amount: Any) -> float | None:
    """A Kubernetes quantity as a number. None if it is absent, unknown or malformed."""
    match = re.fullmatch(r"(\d*\.?\d+(?:[eE][+-]?\d+)?)([A-Za-z]*)", str(amount))
    return float(match[1]) * SUFFIXES[match[2]] if match and match[2] in SUFFIXES else None


def _namespace(resource: Resource, given: Any) -> str:
    return str(given or peek(resource.provider, "namespace") or "default")


def _count(given: Any, default: int | None) -> int | None:
    if given is None:
        return default
    return None if given == UNKNOWN or isinstance(given, str) else int(given)


def _request(container: dict[str, Any], name: str) -> float:
    """Kubernetes takes the limit where there is no request."""
    request = quantity(peek(container, "resources", "requests", name))
    return (
        quantity(peek(container, "resources", "limits", name)) if request is None else request
    ) or 0
