"""A stack's share of its GCP project, from the APIs up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from greenflag.components.gcp.accounts import AccountChain
from greenflag.components.gcp.apis import enable_apis, once_active
from greenflag.components.gcp.cluster import Cluster, ClusterArgs
from greenflag.components.gcp.monitoring import Monitoring, MonitoringArgs
from greenflag.components.gcp.network import Network, NetworkArgs
from greenflag.components.gcp.registry import Registry, RegistryArgs
from greenflag.settings.stack import Settings


@dataclass(frozen=True)
class GoogleCloudArgs:
    settings: Settings
    repository_ids: Mapping[str, int]
    """The id on GitHub of each engine's fork."""


class GoogleCloud(pulumi.ComponentResource):
    """For a stack with a GKE pool."""

    apis: list[pulumi.Resource]
    last_account: pulumi.Resource
    """For the `depends_on` of any further service account, since Google limits their rate."""
    kubeconfig: pulumi.Output[str]
    node_pools: list[gcp.container.NodePool]
    """For `depends_on`. Were the kubeconfig to wait for them, the replacement of one pool would
    replace the Kubernetes provider and all that it manages."""
    dashboard_url: pulumi.Output[str]
    support_repository: Sequence[pulumi.Resource] = ()
    """For the `depends_on` of the images that are pushed there."""
    registry_login: pulumi.Output[str] | None = None
    """The deployer's access token, for the user `oauth2accesstoken`. It is new on every run.

    With `greenflag:ci` there is none, and Docker's credential helper signs in.
    """
    identity_providers: Mapping[str, pulumi.Output[str]]
    """By engine: where its jobs sign in. Empty with `greenflag:registry`."""

    def __init__(
        self, name: str, args: GoogleCloudArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:GoogleCloud", name, None, opts)
        settings = args.settings
        self.apis = enable_apis(name, self)
        active = once_active(self.apis, str(settings.region), self)
        child = pulumi.ResourceOptions(parent=self, depends_on=active)

        # The nodes' account is the first, since the cluster takes longest.
        chain = AccountChain()
        network = Network(f"{name}/network", NetworkArgs(settings), child)
        cluster = Cluster(f"{name}/cluster", ClusterArgs(settings, network, chain), child)
        self.kubeconfig, self.node_pools = cluster.kubeconfig, cluster.node_pools

        self.identity_providers = {}
        if not settings.registry:
            registry = Registry(
                f"{name}/registry",
                RegistryArgs(settings, args.repository_ids, cluster.node_member, chain),
                child,
            )
            self.support_repository = registry.support
            self.identity_providers = registry.identity_providers
            # An image keeps its login in the state, which a pull request's preview can read.
            if not settings.ci:
                deployer = gcp.organizations.get_client_config_output(
                    pulumi.InvokeOptions(parent=self)
                )
                self.registry_login = pulumi.Output.secret(deployer.access_token)

        # Made any sooner, its alerts would report the listeners as lost while the cluster starts.
        late = pulumi.ResourceOptions(parent=self, depends_on=self.node_pools)
        monitoring = Monitoring(f"{name}/monitoring", MonitoringArgs(settings), late)
        self.dashboard_url = monitoring.dashboard_url

        self.last_account = chain.accounts[-1]
        self.register_outputs(
            {"kubeconfig": self.kubeconfig, "identityProviders": self.identity_providers}
        )
