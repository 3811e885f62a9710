"""Collects all the nodes that a stack's resources can start."""

from collections.abc import Iterable

from greenflag.audit.model import Resource, Uncountable
from greenflag.audit.nodes.clusters import Clusters, Dependencies
from greenflag.audit.nodes.reader import NODE_TYPES, DeclaredNodes, read_nodes


class Supply:
    """The stack's node groups and clusters, and the resources whose nodes cannot be counted."""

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
        """Returns the stack's nodes in the cluster that a Kubernetes resource is in."""
        cluster = self.clusters.reached_by(resource) or self.clusters.presumed_for(resource)
        by_urn = self.clusters.by_urn
        return [each for each in self.nodes if cluster and by_urn.get(each.resource.urn) == cluster]
