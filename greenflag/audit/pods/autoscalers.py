"""Finds the autoscalers and patches that change a workload's number of replicas."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from greenflag.audit.documents import maps_in
from greenflag.audit.model import UNKNOWN, Resource, known, peek
from greenflag.audit.pods.reader import namespace_of
from greenflag.audit.pods.workloads import KEDA_MAX_REPLICAS, READERS, api_kind, count

SCALER_KINDS = ("HorizontalPodAutoscaler", "ScaledObject")


@dataclass(frozen=True, eq=False)
class Autoscaler:
    """An HPA, a KEDA ScaledObject or a patch, with the workload that it targets."""

    resource: Resource
    kind: Any
    name: Any
    """The kind and name of its target. An unknown one matches any workload."""
    namespace: str
    max_replicas: int | None
    """None if its maximum is not known."""

    def scales(self, workload: Resource) -> bool:
        """Whether `workload` may be its target."""
        # The provider names an object that has no name after the resource.
        name = peek(workload.props, "metadata", "name") or workload.name
        pairs = (
            (self.kind, api_kind(workload)[1]),
            (self.name, name),
            (self.namespace, namespace_of(workload)),
        )
        is_target = all(UNKNOWN in pair or pair[0] == pair[1] for pair in pairs)
        return is_target and workload is not self.resource


def read_autoscalers(resource: Resource, props: dict[str, Any]) -> Iterator[Autoscaler]:
    """Yields the autoscalers and patches in a resource. `props` are its `parsed_inputs`."""
    kind, namespace = api_kind(resource)[1], namespace_of(resource)
    own_spec, is_patch = peek(props, "spec"), resource.kind.endswith("Patch")
    if kind in SCALER_KINDS:
        if own_spec == UNKNOWN:
            yield Autoscaler(resource, UNKNOWN, UNKNOWN, namespace, None)
        elif is_patch and own_spec and not peek(own_spec, "scaleTargetRef"):
            # It may raise the maximum of an autoscaler whose target it does not repeat.
            yield Autoscaler(resource, UNKNOWN, UNKNOWN, namespace, _maximum(kind, own_spec))
    elif (
        is_patch
        and own_spec
        and (api_kind(resource) in READERS or peek(own_spec, "replicas") is not None)
    ):
        name = peek(props, "metadata", "name")
        yield Autoscaler(resource, kind, name, namespace, _patched_replicas(own_spec))
    for _, manifest in maps_in(props):
        spec = manifest.get("spec")
        if target := peek(spec, "scaleTargetRef") or peek(spec, "workloadRef"):
            yield Autoscaler(
                resource,
                peek(target, "kind") or "Deployment",
                peek(target, "name"),
                peek(manifest, "metadata", "namespace") or namespace,
                _maximum(known(manifest, "kind") or kind, spec),
            )


def _patched_replicas(spec: Any) -> int | None:
    """Returns a patch's replicas, or None if it may change the count another way, as by a surge."""
    if not isinstance(spec, dict) or set(spec) - {"replicas", "selector", "template"}:
        return None
    return count(spec.get("replicas"), 0)


def _maximum(kind: str, spec: Any) -> int | None:
    if kind != "ScaledObject":
        return count(peek(spec, "maxReplicas"), None)
    max_replicas = count(peek(spec, "maxReplicaCount"), KEDA_MAX_REPLICAS)
    fallback = count(peek(spec, "fallback", "replicas"), 0)
    return None if max_replicas is None or fallback is None else max(max_replicas, fallback)
