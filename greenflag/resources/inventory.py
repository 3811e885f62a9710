"""What a stack's resources add up to: nodes, pods, and which pods can land on which nodes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from greenflag.fleet.capacity import RENTAL_ANNOTATION, Group, Rental
from greenflag.resources.model import UNKNOWN, Resource, Uncountable, entries, known, peek
from greenflag.resources.nodes import Nodes, read_nodes
from greenflag.resources.pods import Pods, read_pods
from greenflag.resources.tokens import CLUSTER_TYPE
from greenflag.settings.limits import gpu_model

MODEL_LABELS = ("cloud.google.com/gke-accelerator", "nvidia.com/gpu.product")
SYSTEM_LABEL = re.compile(r"(kubernetes\.io|k8s\.io|gke\.io|cloud\.google\.com|nvidia\.com)/")
"""Labels that nodes may have though no pool declares them."""


class Inventory:
    def __init__(self, resources: Iterable[Resource] = ()) -> None:
        self.resources: dict[str, Resource] = {}
        self.nodes: list[Nodes] = []
        self.pods: dict[str, Pods] = {}
        self.uncountable: dict[str, str] = {}
        """By URN: why a resource that may have GPUs is in no group."""
        self._clusters: list[Resource] = []
        self._rentals: dict[tuple[str, Rental], list[Pods]] = defaultdict(list)
        for resource in resources:
            self.add(resource)

    def add(self, resource: Resource) -> None:
        self.resources[resource.urn] = resource
        if resource.type == CLUSTER_TYPE:
            self._clusters.append(resource)
        try:
            self.nodes += read_nodes(resource, self._clusters)
            if pods := read_pods(resource):
                self.pods[resource.urn] = pods
                if pods.gpu_resources and (rental := _rental(pods)):
                    _capped(pods)
                    self._rentals[rental.name or resource.name, rental].append(pods)
        except Uncountable as reason:
            self.uncountable[resource.urn] = str(reason)
        except (TypeError, ValueError):
            self.uncountable[resource.urn] = "one of its counts is not a number. Give numbers."

    def groups(self) -> dict[Group, list[Resource]]:
        """Each group of nodes or rented GPUs, with the resources that it comes from."""
        groups = {nodes.group: [nodes.resource] for nodes in self.nodes}
        for (name, rental), users in self._rentals.items():
            groups[rental.group(name, sum(map(_capped, users)))] = [each.resource for each in users]
        return groups

    def strays(self) -> tuple[dict[Group, Resource], dict[Resource, str]]:
        """Pods whose GPUs are in none of `groups`, as on Autopilot or another stack's cluster.

        Gives those that can be counted, and for each of the others the reason.
        """
        counted, reasons = {}, {}
        provisioned = {n.group.gpu for n in self.nodes if n.group.gpu and not n.group.machine}
        for pods in self.pods.values():
            if not pods.gpu_resources or is_rented(pods) or self.pools_for(pods):
                continue
            if _selected_model(pods) not in provisioned:
                try:
                    counted[_stray_group(pods)] = pods.resource
                except Uncountable as reason:
                    reasons[pods.resource] = str(reason)
        return counted, reasons

    def pools_for(self, pods: Pods) -> list[Nodes]:
        """The stack's pools that the pods' node selector allows, with GPUs if they need any."""
        pools = {nodes: _labels(nodes) for nodes in self.nodes if nodes.pool is not None}
        declared = {key for labels in pools.values() for key in labels}
        selector = {
            key: value
            for key, value in entries(pods.template, "spec", "nodeSelector").items()
            if value != UNKNOWN and (key in declared or not SYSTEM_LABEL.search(key))
        }
        return [
            nodes
            for nodes, labels in pools.items()
            if (nodes.group.gpu or not pods.gpu_resources)
            and _selected_model(pods) in (None, nodes.group.gpu)
            and (
                peek(nodes.pool, "nodeConfig", "labels") == UNKNOWN
                or all(labels.get(key) in (value, UNKNOWN) for key, value in selector.items())
            )
        ]


def is_rented(pods: Pods) -> bool:
    return RENTAL_ANNOTATION in entries(pods.template, "metadata", "annotations")


def _selected_model(pods: Pods) -> str | None:
    names = (known(pods.template, "spec", "nodeSelector", label) for label in MODEL_LABELS)
    return next((gpu_model(name) for name in names if name), None)


def _capped(pods: Pods) -> int:
    """The GPU units that the pods take at most."""
    if pods.most is None:
        raise Uncountable(
            "its pods take GPUs outside the stack's pools, and their number has no known cap. "
            "Give maxRunners or replicas as a plain number."
        )
    return pods.most * pods.gpus


def _stray_group(pods: Pods) -> Group:
    if (gpu := _selected_model(pods)) is None:
        raise Uncountable(
            f"each of its pods takes {pods.gpus}, no GPU pool of this stack matches its node "
            "selector, and it names no model. Select a pool or the label "
            f'{MODEL_LABELS[0]}, or annotate the pod with {RENTAL_ANNOTATION}: {{"gpu": "b200"}}.'
        )
    return Rental.model_construct(gpu=gpu).group(pods.resource.name, _capped(pods))


def _rental(pods: Pods) -> Rental | None:
    if not is_rented(pods):
        return None
    try:
        text = pods.template["metadata"]["annotations"][RENTAL_ANNOTATION]
        return Rental.model_validate_json(str(text))
    except ValidationError as error:
        raise Uncountable(
            f"its annotation {RENTAL_ANNOTATION} is not valid ({error.errors()[0]['msg']}). "
            'Write it as plain text, such as {"gpu": "b200"}.'
        ) from error


def _labels(nodes: Nodes) -> dict[str, Any]:
    """Those that the pool declares, and those of GKE's that follow from it."""
    group = nodes.group
    return {
        "cloud.google.com/gke-nodepool": peek(nodes.pool, "name") or UNKNOWN,
        "cloud.google.com/gke-spot": str(group.capacity == "spot").lower(),
        "node.kubernetes.io/instance-type": group.machine,
    } | entries(nodes.pool, "nodeConfig", "labels")
