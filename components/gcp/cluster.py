"""A private GKE cluster with its CPU node pools, and the identity that its nodes run as."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import get_args

import pulumi
import pulumi_gcp as gcp

from greenflag.components.arguments import child_options, validate
from greenflag.components.gcp.accounts import AccountChain
from greenflag.components.gcp.network import PODS_RANGE, SERVICES_RANGE
from greenflag.components.gcp.node_pools import (
    autoscaling,
    node_config,
    pool_options,
    upgrade_settings,
)
from greenflag.names import Names
from greenflag.settings import cloud
from greenflag.settings.runners import Day
from greenflag.stack.fleet.cpu_pools import CpuPool
from greenflag.stack.fleet.node_labels import ROLE_LABEL

FIRST_MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, kw_only=True)
class ClusterArgs:
    """The arguments of `Cluster`."""

    names: Names
    project: pulumi.Input[str]
    """The id of the provider's project."""
    region: pulumi.Input[str]
    network: pulumi.Input[str]
    subnetwork: pulumi.Input[str]
    """It needs secondary ranges named `pods` and `services`."""
    zones: Sequence[str]
    """Where the CPU nodes are."""
    cpu_pools: Mapping[str, CpuPool]
    """By the nodes' role. Only the `system` pool has no taint."""
    maintenance: cloud.Maintenance = field(default_factory=cloud.Maintenance)
    protect: bool = True
    """Refuses to delete or replace the cluster or a CPU pool."""


class Cluster(pulumi.ComponentResource):
    """A regional GKE cluster with private nodes. Put its `Network` in `depends_on`, for the NAT."""

    name: pulumi.Output[str]
    node_account: gcp.serviceaccount.Account
    cpu_pools: list[gcp.container.NodePool]
    kubeconfig: pulumi.Output[str]
    """A kubeconfig for the cluster, which does not wait for the node pools.

    If it did, replacing one pool would replace the Kubernetes provider and all that it manages.
    """

    def __init__(
        self, name: str, args: ClusterArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        validate(f"Cluster {name}", cloud.Cluster, args)
        super().__init__("greenflag:index:Cluster", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)

        self.node_account = AccountChain(self, opts).add(
            name,
            account_id=args.names.of("nodes", limit=30),
            description=f"The nodes of stack {args.names.stack}",
        )
        node_role = gcp.projects.IAMMember(
            name,
            project=args.project,
            role="roles/container.defaultNodeServiceAccount",
            member=self.node_account.member,
            opts=child,
        )
        after_role = child_options(self, opts).merge(pulumi.ResourceOptions(depends_on=[node_role]))
        cluster = _cluster(name, args, self.node_account.email, after_role)
        self.name = cluster.name
        self.cpu_pools = [
            self._cpu_pool(f"{name}/cpu/{role}", role, args) for role in args.cpu_pools
        ]

        endpoint = cluster.control_plane_endpoints_config.dns_endpoint_config.endpoint
        self.kubeconfig = endpoint.apply(lambda host: kubeconfig(args.names.cluster, host))
        self.register_outputs(
            {
                "name": self.name,
                "nodeAccount": self.node_account.email,
                "kubeconfig": self.kubeconfig,
            }
        )

    def _cpu_pool(self, name: str, role: str, args: ClusterArgs) -> gcp.container.NodePool:
        pool, is_system = args.cpu_pools[role], role == "system"
        labels = {ROLE_LABEL: role}
        return gcp.container.NodePool(
            name,
            name=args.names.node_pool(role),
            cluster=self.name,
            location=args.region,
            node_locations=args.zones,
            # The others start with their first job, so a lack of CPU quota cannot stop an `up`.
            initial_node_count=1 if is_system else 0,
            autoscaling=autoscaling(pool.min_nodes, pool.max_nodes),
            management={"auto_repair": True, "auto_upgrade": True},
            upgrade_settings=upgrade_settings(surge=is_system),
            node_config={
                **node_config(
                    service_account=self.node_account.email,
                    labels=labels,
                    taints={} if is_system else labels,
                    local_ssds=pool.local_ssds,
                ),
                "machine_type": pool.machine_type,
                "disk_type": "pd-balanced",
                "disk_size_gb": pool.disk_gb,
            },
            opts=pool_options(protect=args.protect).merge(pulumi.ResourceOptions(parent=self)),
        )


def _cluster(
    name: str, args: ClusterArgs, account: pulumi.Output[str], opts: pulumi.ResourceOptions
) -> gcp.container.Cluster:
    return gcp.container.Cluster(
        name,
        name=args.names.cluster,
        location=args.region,
        deletion_protection=args.protect,
        release_channel={"channel": "REGULAR"},
        maintenance_policy={"recurring_window": _window(args.maintenance)},
        # GKE insists on a first pool. It is kept small, and within the usual organisation
        # policies: no default account, and secure boot.
        remove_default_node_pool=True,
        initial_node_count=1,
        node_locations=args.zones,
        node_config={
            "service_account": account,
            "disk_size_gb": 30,
            "disk_type": "pd-standard",
            "shielded_instance_config": {"enable_secure_boot": True},
        },
        network=args.network,
        subnetwork=args.subnetwork,
        networking_mode="VPC_NATIVE",
        ip_allocation_policy={
            "cluster_secondary_range_name": PODS_RANGE,
            "services_secondary_range_name": SERVICES_RANGE,
        },
        # Dataplane V2 always enforces network policies, and refuses the older setting for them.
        datapath_provider="ADVANCED_DATAPATH",
        private_cluster_config={"enable_private_nodes": True},
        # The only way in is the DNS endpoint, where IAM checks each request first.
        control_plane_endpoints_config={
            "dns_endpoint_config": {"allow_external_traffic": True},
            "ip_endpoints_config": {"enabled": False},
        },
        workload_identity_config={
            "workload_pool": pulumi.Output.concat(args.project, ".svc.id.goog")
        },
        cluster_autoscaling={"enabled": False, "autoscaling_profile": "OPTIMIZE_UTILIZATION"},
        monitoring_config={
            "enable_components": ["SYSTEM_COMPONENTS", "DCGM"],
            "managed_prometheus": {"enabled": True},
        },
        opts=opts.merge(
            pulumi.ResourceOptions(
                protect=args.protect,
                # Both describe the first pool, which is gone. A change to the second would move
                # every pool, GPU pools too.
                ignore_changes=["nodeConfig", "nodeLocations"],
                delete_before_replace=True,
            )
        ),
    )


def _window(
    window: cloud.Maintenance,
) -> gcp.container.ClusterMaintenancePolicyRecurringWindowArgsDict:
    days = [(offset, day) for offset, day in enumerate(get_args(Day)) if day in window.days]
    start = FIRST_MONDAY + timedelta(days=days[0][0], hours=window.from_hour)
    # GKE answers in UTC, so any other offset would differ for ever.
    return {
        "start_time": f"{start:%Y-%m-%dT%H:%M:%SZ}",
        "end_time": f"{start + timedelta(hours=window.hours):%Y-%m-%dT%H:%M:%SZ}",
        "recurrence": f"FREQ=WEEKLY;BYDAY={','.join(day[:2].upper() for _, day in days)}",
    }


def kubeconfig(name: str, host: str) -> str:
    """Returns a kubeconfig for the cluster's DNS endpoint, whose CA is a public one.

    It signs in by a plugin, since a token would expire in the state.
    """
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "gke-gcloud-auth-plugin",
        # The login that the GCP provider uses, which gcloud's own may differ from.
        "args": ["--use_application_default_credentials"],
        "installHint": "Run: gcloud components install gke-gcloud-auth-plugin",
        "provideClusterInfo": True,
    }
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": f"https://{host}"}}],
            "users": [{"name": name, "user": {"exec": plugin}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
    )
