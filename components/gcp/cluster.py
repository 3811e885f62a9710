"""The private GKE cluster with its node pools, and the identity that its nodes run as."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import get_args

import pulumi
import pulumi_gcp as gcp

from greenflag.components.gcp.accounts import AccountChain
from greenflag.components.gcp.network import PODS_RANGE, SERVICES_RANGE, Network
from greenflag.components.gcp.node_pools import Nodes
from greenflag.settings.cloud import Maintenance
from greenflag.settings.runners import Day
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.cpu_pools import cpu_pools, cpu_zones

FIRST_MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class ClusterArgs:
    settings: Settings
    network: Network
    accounts: AccountChain


class Cluster(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: ClusterArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Cluster", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        settings = args.settings

        account = args.accounts.add(
            name,
            account_id=settings.names.of("nodes", limit=30),
            description=f"The nodes of stack {settings.name}",
            opts=child,
        )
        role = gcp.projects.IAMMember(
            name,
            project=str(settings.project),
            role="roles/container.defaultNodeServiceAccount",
            member=account.member,
            opts=child,
        )
        ready = pulumi.ResourceOptions(parent=self, depends_on=[role, args.network])
        cluster = _cluster(name, args, account.email, ready)

        nodes = Nodes(settings, cluster, account.email, child)
        self.node_pools = [
            *(nodes.cpu_pool(f"{name}/cpu/{r}", r, p) for r, p in cpu_pools(settings).items()),
            *(nodes.gpu_pool(f"{name}/gpu/{pool}", pool) for pool in settings.gke_pools),
        ]

        endpoint = cluster.control_plane_endpoints_config.dns_endpoint_config.endpoint
        self.node_member = account.member
        self.kubeconfig = endpoint.apply(lambda host: kubeconfig(settings.names.cluster, host))
        self.register_outputs({"kubeconfig": self.kubeconfig})


def _cluster(
    name: str, args: ClusterArgs, account: pulumi.Output[str], opts: pulumi.ResourceOptions
) -> gcp.container.Cluster:
    settings = args.settings
    return gcp.container.Cluster(
        name,
        name=settings.names.cluster,
        location=settings.region,
        deletion_protection=settings.cluster.protect,
        release_channel={"channel": "REGULAR"},
        maintenance_policy={"recurring_window": _window(settings.cluster.maintenance)},
        # GKE insists on a first pool. It is kept small, and within the usual organisation
        # policies: no default account, and secure boot.
        remove_default_node_pool=True,
        initial_node_count=1,
        node_locations=cpu_zones(settings),
        node_config={
            "service_account": account,
            "disk_size_gb": 30,
            "disk_type": "pd-standard",
            "shielded_instance_config": {"enable_secure_boot": True},
        },
        network=args.network.network_id,
        subnetwork=args.network.subnet_id,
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
        workload_identity_config={"workload_pool": f"{settings.project}.svc.id.goog"},
        cluster_autoscaling={"enabled": False, "autoscaling_profile": "OPTIMIZE_UTILIZATION"},
        monitoring_config={
            "enable_components": ["SYSTEM_COMPONENTS", "DCGM"],
            "managed_prometheus": {"enabled": True},
        },
        opts=opts.merge(
            pulumi.ResourceOptions(
                protect=settings.cluster.protect,
                # Both describe the first pool, which is gone. A change to the second would move
                # every pool, GPU pools too.
                ignore_changes=["nodeConfig", "nodeLocations"],
                delete_before_replace=True,
            )
        ),
    )


def _window(window: Maintenance) -> gcp.container.ClusterMaintenancePolicyRecurringWindowArgsDict:
    days = [(offset, day) for offset, day in enumerate(get_args(Day)) if day in window.days]
    start = FIRST_MONDAY + timedelta(days=days[0][0], hours=window.from_hour)
    # GKE answers in UTC, so any other offset would differ for ever.
    return {
        "start_time": f"{start:%Y-%m-%dT%H:%M:%SZ}",
        "end_time": f"{start + timedelta(hours=window.hours):%Y-%m-%dT%H:%M:%SZ}",
        "recurrence": f"FREQ=WEEKLY;BYDAY={','.join(day[:2].upper() for _, day in days)}",
    }


def kubeconfig(name: str, host: str) -> str:
    """It holds no token, which would expire in the state. The endpoint's CA is a public one."""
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
