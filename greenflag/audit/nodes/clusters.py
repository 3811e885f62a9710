"""Works out which cluster a node pool is in, and which one a Kubernetes provider targets."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from greenflag.audit.model import UNKNOWN, Resource, items, known
from greenflag.audit.nodes.zones import location_of
from greenflag.audit.tokens import CLUSTER_TYPE, POOL_TYPE

PROVIDER_KEYS = ("kubeconfig", "context", "cluster")
Dependencies = Mapping[str, Mapping[str, Sequence[str]]]
"""By URN and then by input: the resources whose outputs that input is made from."""


class DeclaredCluster(NamedTuple):
    """A GKE cluster that the stack declares, or that one of its node pools names."""

    name: str
    location: str | None
    resource: Resource | None = None
    """None for a cluster of another stack, which only a node pool names."""


class Clusters:
    """The clusters that a stack's resources declare or name."""

    def __init__(self, resources: Sequence[Resource], dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._declared = {each.urn: each for each in resources if each.type == CLUSTER_TYPE}
        self.by_urn = {urn: _declared(cluster) for urn, cluster in self._declared.items()}
        """The cluster of each cluster resource and each node pool."""
        for pool in (each for each in resources if each.type == POOL_TYPE):
            owners = self.owners(pool)
            self.by_urn[pool.urn] = (
                self.by_urn[owners[0].urn] if len(owners) == 1 else _named_by(pool)
            )

    def owners(self, pool: Resource) -> list[Resource]:
        """Returns the stack's clusters that a pool may be in."""
        sources = self._dependencies.get(pool.urn, {}).get("cluster", ())
        owners = [self._declared[urn] for urn in sources if urn in self._declared]
        if not owners:
            name = _named_by(pool).name
            owners = [
                cluster
                for cluster in self._declared.values()
                if name == UNKNOWN or known(cluster.props, "name") in (name, None)
            ]
        nearby = [each for each in owners if location_of(each, []) == location_of(pool, [])]
        return nearby or owners

    def reached_by(self, resource: Resource) -> DeclaredCluster | None:
        """Returns the cluster that a Kubernetes resource's provider is made from, or names."""
        inputs = self._dependencies.get(resource.provider_urn, {})
        sources = [urn for key in PROVIDER_KEYS for urn in inputs.get(key, ())]
        found = {self.by_urn[urn] for urn in sources if urn in self.by_urn}
        if not found:
            given = (known(resource.provider, key) for key in PROVIDER_KEYS)
            names = _cluster_names(*(each if isinstance(each, str) else None for each in given))
            found = {c for c in self.by_urn.values() if any(_is_called(c, name) for name in names)}
        return found.pop() if len(found) == 1 else None

    def presumed_for(self, resource: Resource) -> DeclaredCluster | None:
        """Returns the stack's only cluster, if the provider uses the machine's current context."""
        clusters = set(self.by_urn.values())
        is_configured = any(resource.provider.get(key) for key in PROVIDER_KEYS)
        return clusters.pop() if len(clusters) == 1 and not is_configured else None


def _declared(cluster: Resource) -> DeclaredCluster:
    name = known(cluster.props, "name") or cluster.name
    return DeclaredCluster(str(name), location_of(cluster, []), cluster)


def _named_by(pool: Resource) -> DeclaredCluster:
    name = str(pool.props.get("cluster") or UNKNOWN).rpartition("/")[2]
    return DeclaredCluster(name, location_of(pool, []))


@lru_cache(maxsize=64)
def _cluster_names(kubeconfig: str | None, context: str | None, cluster: str | None) -> set[str]:
    """Returns the names that a provider's settings give its cluster."""
    if cluster:
        return {cluster}
    document: Any = None
    with suppress(YAMLError, ValueError):
        document = YAML(typ="safe", pure=True).load(kubeconfig or "")
    context = context or known(document, "current-context")
    entries = [each for each in items(document, "contexts") if known(each, "name") == context]
    names = [context, *(known(each, "context", "cluster") for each in entries)]
    return {str(name) for name in names if name}


def _is_called(cluster: DeclaredCluster, name: str) -> bool:
    """Whether `name` is the cluster's own, or gcloud's form of it: `gke_PROJECT_LOCATION_NAME`."""
    location = f"_{cluster.location}" if cluster.location else ""
    return name == cluster.name or name.endswith(f"{location}_{cluster.name}")
