"""What every manifest of one site is rendered from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from greenflag.contract import labels
from greenflag.settings.pools import ExistingPool, Pool
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.topology import RunnerNamespace, RunnerSetSpec, runner_namespace_of

Manifest = dict[str, Any]
DeferredInput = Any
"""A value that may be unknown until deployment. It is only ever placed, never read."""

GPU_RESOURCE = "nvidia.com/gpu"

AWAIT_DELETION_ONLY = {"pulumi.com/waitFor": "jsonpath={.metadata.name}"}
"""Annotations with which Pulumi waits for an object's deletion, but not for its rollout.

The condition holds at once. `pulumi.com/skipAwait` would skip both waits.
"""


def gpu_resource(pool: Pool) -> str:
    return pool.resource if isinstance(pool, ExistingPool) else GPU_RESOURCE


def reset_marker(settings: Settings) -> str:
    """The ConfigMap that `greenflag caches reset` writes. Pulumi does not own it."""
    return settings.names.of("cache-reset")


@dataclass(frozen=True)
class ManifestContext:
    settings: Settings
    site: RunnerNamespace
    sets: list[RunnerSetSpec]
    runner_image: DeferredInput
    dind_image: DeferredInput
    group_name: DeferredInput
    group_id: DeferredInput

    @cached_property
    def pools(self) -> dict[str, Pool]:
        every = sorted(self.settings.pools.items())
        return {
            name: pool
            for name, pool in every
            if runner_namespace_of(self.settings, pool) == self.site
        }

    @property
    def host(self) -> ExistingPool | None:
        """The pool that speaks for an existing namespace. Its pools agree on what matters here."""
        first = next(iter(self.pools.values()))
        return first if isinstance(first, ExistingPool) else None

    @property
    def app_secret(self) -> str:
        return self.settings.names.of("github-app")

    @property
    def seal_secret(self) -> str:
        return self.settings.names.of("seal")

    @property
    def pull_secret(self) -> str | None:
        """None where the nodes' own account reads Artifact Registry."""
        if self.host and self.host.pull_secret:
            return self.host.pull_secret
        return self.settings.names.of("pull") if self.settings.registry else None

    @property
    def stack_label(self) -> dict[str, str]:
        return {labels.STACK: self.settings.names.of()}

    def cache_folder(self, cache_path: str) -> str:
        """The stack's own folder on a node, under a pool's `cachePath`."""
        return f"{cache_path}/{self.site.namespace}.{self.settings.name}"

    def in_mode(self, mode: str) -> list[RunnerSetSpec]:
        return [runners for runners in self.sets if runners.mode == mode]

    def manifest(self, api_version: str, kind: str, name: str, **body: Any) -> Manifest:
        metadata = {"name": name, "namespace": self.site.namespace, "labels": self.stack_label}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}

    def pod_basics(self) -> Manifest:
        secrets = {"imagePullSecrets": [{"name": self.pull_secret}]} if self.pull_secret else {}
        return {"enableServiceLinks": False, **secrets}
