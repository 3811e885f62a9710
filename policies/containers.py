"""The rules for containers' GPU requests, privileges and images."""

import re
from collections.abc import Iterator

from greenflag.audit.model import UNKNOWN, Resource, known, peek
from greenflag.audit.pods.pod_sets import gpu_resources_of, quantity
from greenflag.audit.pods.reader import is_scale_set
from greenflag.audit.tokens import HELM_RELEASE
from greenflag.policies.rule import ResourceRule, StackInputs

SIDECAR = "dind"
PINNED = re.compile(r".*(@sha256:[0-9a-f]{64}|:[\w.-]*(\d\.\d|[0-9a-f]{7})[\w.-]*)")
"""A digest, or a tag that holds a full version or a commit. `latest` and `29-dind` move."""


def gpu_requests(resource: Resource, stack: StackInputs) -> Iterator[str]:
    if not (pods := stack.inventory.pods.get(resource.urn)):
        return
    for container in pods.containers:
        for name in sorted(gpu_resources_of(container)):
            who = f"Container {container.get('name')}"
            request, limit = (peek(container, "resources", s, name) for s in ("requests", "limits"))
            if UNKNOWN in (request, limit):
                yield f"{who} has a {name} count that is unknown in the preview. Give a number."
            elif request is not None and quantity(request) != quantity(limit):
                given = "no limit" if limit is None else f"a limit of {_format(limit)}"
                yield f"{who} requests {_format(request)} {name} with {given}. Make the two equal."


def privileged_sidecar_only(resource: Resource, stack: StackInputs) -> Iterator[str]:
    if not (pods := stack.inventory.pods.get(resource.urn)):
        return
    for container in pods.containers:
        name = container.get("name")
        is_sidecar = name == SIDECAR and pods.is_runner
        if known(container, "securityContext", "privileged") and not is_sidecar:
            yield (
                f"Container {name} is privileged, so it holds the node and all of its GPUs. "
                f"Remove securityContext.privileged: only a runner's {SIDECAR} sidecar needs it."
            )


def pinned_images(resource: Resource, stack: StackInputs) -> Iterator[str]:
    props, pods = resource.props, stack.inventory.pods.get(resource.urn)
    for container in pods.containers if pods else ():
        image = known(container, "image")
        if isinstance(image, str) and image and not PINNED.fullmatch(image):
            yield (
                f"Container {container.get('name')} runs {image}, whose tag can move. "
                "Add its @sha256: digest, or name a full version."
            )
    if resource.type != HELM_RELEASE:
        return
    remote = str(props.get("chart")).startswith("oci://") or known(props, "repositoryOpts", "repo")
    if remote and not props.get("version") and not PINNED.fullmatch(props["chart"]):
        yield "The chart has no version, so its images can change at any update. Set version."
    if not is_scale_set(resource):
        return
    if known(props, "values", "containerMode", "type") == "dind":
        yield (
            "containerMode dind makes the chart add docker:dind, whose tag can move. "
            "Leave containerMode unset, and put a pinned sidecar in the template."
        )
    if peek(props, "values", "template", "spec", "containers") is None:
        yield "The chart's own runner image is latest. Set template.spec.containers."


def _format(amount: object) -> str:
    return f"{amount:g}" if isinstance(amount, float) else str(amount)


RULES = (
    ResourceRule("gpu-requests", "GPU requests must equal limits, in sidecars too.", gpu_requests),
    ResourceRule(
        "privileged-sidecar-only",
        "Only the DinD sidecar may be privileged.",
        privileged_sidecar_only,
    ),
    ResourceRule("pinned-images", "Images and charts must be pinned.", pinned_images),
)
