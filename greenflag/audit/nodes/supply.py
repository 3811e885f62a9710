"""The nodes that a stack's resources can bring up, and which of them a pod can reach."""

from collections.abc import Iterable

from greenflag.audit.model import Resource, Uncountable
from greenflag.audit.nodes.clusters import Clusters, Dependencies
from greenflag.audit.nodes.reader import NODE_TYPES, DeclaredNodes, read_nodes
from greenflag.audit.pods.pod_sets import PodSet
from greenflag.audit.pods.scheduling import allowed_pools


class Supply:
    def __init__(self, resources: Iterable[Resource], dependencies: Dependencies) -> None:
        with_nodes = [each for each in resources if each.type in NODE_TYPES]
        self.clusters = Clusters(with_nodes, dependencies)
        self.nodes: list[DeclaredNodes] = []
        self.uncountable: dict[Resource, str] = {}
        for resource in with_nodes:
            try:
                self.nodes += read_nodes(resource, self.clusters.owners(resource))
            except Uncountable as reason:
                self.uncountable[resource] = str(reason)
            except (TypeError, ValueError):
                self.uncountable[resource] = "one of its counts is not a number. Give numbers."

    def nodes_for(self, resource: Resource) -> list[DeclaredNodes]:
        """The stack's nodes in the cluster that a Kubernetes resource is in."""
        cluster = self.clusters.reached_by(resource) or self.clusters.presumed_for(resource)
        homes = self.clusters.of
        return [each for each in self.nodes if cluster and homes.get(each.resource.urn) == cluster]

    def pools_for(self, pods: PodSet) -> list[DeclaredNodes]:
        """The pools of the pods' cluster that their node selector allows."""
        return allowed_pools(pods, self.nodes_for(pods.resource))
