"""Rules for the keys that describe the stack as a whole."""

import re
from collections.abc import Iterator

from greenflag.contract.registry import host_of
from greenflag.settings.problems import Problem
from greenflag.settings.stack import Settings

GCP_KEYS = {
    "project": (r"([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]", "a project id", "acme-inference"),
    "region": (r"[a-z]+-[a-z]+\d+", "a region", "us-central1"),
}
DOCKER_HUB = r"(.*\.)?docker\.(io|com)(:\d+)?|(?!localhost$)[^.:]+"
"""Docker takes a first part with no dot and no port for an account on Docker Hub."""


def problems(settings: Settings) -> Iterator[Problem]:
    if settings.registry and re.fullmatch(DOCKER_HUB, host_of(settings.registry.url)):
        yield Problem(
            "greenflag:registry.url",
            "is on Docker Hub, which allows only ACCOUNT/IMAGE, and images here have nested names "
            "such as URL/gf-prod-vllm-releases/vllm. Give the host of a registry that takes those.",
        )
    if settings.gke_pools:
        for key, (pattern, kind, example) in GCP_KEYS.items():
            value = getattr(settings, key)
            if value is None or not re.fullmatch(pattern, value):
                cause = "is missing" if value is None else f"is {value!r}"
                message = f"{cause}, and a GKE pool needs it. Give {kind}, such as {example}."
                yield Problem(f"gcp:{key}", message)
    elif settings.existing_pools and not settings.registry:
        yield Problem(
            "greenflag:registry",
            "is missing, and a stack with no GKE pool has no Artifact Registry. "
            "Give an existing registry's url and username.",
        )
