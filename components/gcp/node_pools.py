"""The node pools of the stack's cluster, each declared so that GKE's answer matches it."""

from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from greenflag.hardware.gpus import GPUS
from greenflag.settings.gke_pools import GkePool
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.compute_classes import CLASS_LABEL, compute_class_of
from greenflag.stack.fleet.cpu_pools import CpuPool, cpu_zones
from greenflag.stack.fleet.node_labels import POOL_LABEL, ROLE_LABEL

STRATEGIES = {"time-slicing": "TIME_SHARING", "mps": "MPS"}
WEEK = "604800s"


@dataclass(frozen=True)
class Nodes:
    settings: Settings
    cluster: gcp.container.Cluster
    account: pulumi.Output[str]
    opts: pulumi.ResourceOptions

    def cpu_pool(self, name: str, role: str, pool: CpuPool) -> gcp.container.NodePool:
        is_system = role == "system"
        labels = {ROLE_LABEL: role}
        return gcp.container.NodePool(
            name,
            name=self.settings.names.node_pool(role),
            cluster=self.cluster.name,
            location=self.settings.region,
            node_locations=cpu_zones(self.settings),
            # The others start with their first job, so a lack of CPU quota cannot stop an `up`.
            initial_node_count=int(is_system),
            autoscaling=_autoscaling(pool.min_nodes, pool.max_nodes),
            management={"auto_repair": True, "auto_upgrade": True},
            upgrade_settings=_upgrades(surge=is_system),
            node_config={
                **self._node_config(labels, {} if is_system else labels, pool.local_ssds),
                "machine_type": pool.machine_type,
                "disk_type": "pd-balanced",
                "disk_size_gb": pool.disk_gb,
            },
            opts=self._options(self.settings.cluster.protect),
        )

    def gpu_pool(self, name: str, key: str) -> gcp.container.NodePool:
        pool = self.settings.gke_pools[key]
        machine, is_flex = pool.machine, pool.capacity == "flex-start"
        compute_class = compute_class_of(self.settings, key)
        in_class = {CLASS_LABEL: compute_class} if compute_class else {}
        labels = {ROLE_LABEL: "gpu", POOL_LABEL: key, **in_class}
        taints = {"nvidia.com/gpu": "present", **in_class}
        protect = self.settings.cluster.protect if pool.protect is None else pool.protect
        return gcp.container.NodePool(
            name,
            name=self.settings.names.node_pool(key),
            cluster=self.cluster.name,
            location=self.settings.region,
            node_locations=pool.zones,
            # This count is for each zone. Jobs bring up what it leaves of the minimum.
            initial_node_count=pool.min_nodes // len(pool.zones),
            autoscaling=_autoscaling(pool.min_nodes, pool.max_nodes),
            management={"auto_repair": not is_flex, "auto_upgrade": True},
            # GKE gives flex-start a strategy of its own, which the provider cannot express.
            upgrade_settings=None if is_flex else _upgrades(surge=False),
            node_config={
                **self._node_config(labels, taints, machine.local_ssds),
                **_capacity(pool),
                "machine_type": machine.name,
                "disk_type": machine.boot_disk,
                "disk_size_gb": machine.boot_disk_gb,
                "guest_accelerators": [_accelerator(pool)],
            },
            opts=self._options(protect, *(["upgradeSettings"] if is_flex else [])),
        )

    def _node_config(
        self, labels: dict[str, str], taints: dict[str, str], local_ssds: int
    ) -> gcp.container.NodePoolNodeConfigArgsDict:
        config: gcp.container.NodePoolNodeConfigArgsDict = {
            "image_type": "COS_CONTAINERD",
            "service_account": self.account,
            "oauth_scopes": ["https://www.googleapis.com/auth/cloud-platform"],
            # Hides the node's account from pods.
            "workload_metadata_config": {"mode": "GKE_METADATA"},
            "shielded_instance_config": {
                "enable_secure_boot": True,
                "enable_integrity_monitoring": True,
            },
            "gvnic": {"enabled": True},
            "labels": labels,
            "taints": [
                {"key": key, "value": value, "effect": "NO_SCHEDULE"}
                for key, value in sorted(taints.items())
            ],
        }
        if local_ssds:
            # Left out, GKE fills in a machine's fixed count, and that replaces the pool each run.
            config["ephemeral_storage_local_ssd_config"] = {"local_ssd_count": local_ssds}
        return config

    def _options(self, protect: bool, *ignored: str) -> pulumi.ResourceOptions:
        return self.opts.merge(
            pulumi.ResourceOptions(
                # A resize by the autoscaler can change this count, and a change replaces the pool.
                ignore_changes=["initialNodeCount", *ignored],
                # The name is fixed, and two pools at once would need twice the GPUs.
                delete_before_replace=True,
                # So a replacement kills the pool's jobs, and gives up nodes that may be scarce.
                protect=protect,
            )
        )


def _autoscaling(least: int, most: int) -> gcp.container.NodePoolAutoscalingArgsDict:
    return {"total_min_node_count": least, "total_max_node_count": most, "location_policy": "ANY"}


def _upgrades(surge: bool) -> gcp.container.NodePoolUpgradeSettingsArgsDict:
    """A surge node needs quota beyond the pool's maximum, which a full reservation lacks."""
    return {"strategy": "SURGE", "max_surge": int(surge), "max_unavailable": int(not surge)}


def _capacity(pool: GkePool) -> gcp.container.NodePoolNodeConfigArgsDict:
    if pool.reservation:
        return {
            "reservation_affinity": {
                "consume_reservation_type": "SPECIFIC_RESERVATION",
                "key": "compute.googleapis.com/reservation-name",
                "values": [pool.reservation],
            }
        }
    # On-demand nodes too: by default they would use up any open reservation in the project.
    config: gcp.container.NodePoolNodeConfigArgsDict = {
        "reservation_affinity": {"consume_reservation_type": "NO_RESERVATION"},
        "spot": pool.capacity == "spot",
    }
    if pool.capacity == "flex-start":
        # GKE's default is stated, since a value that it filled in would replace the pool.
        config |= {"flex_start": True, "max_run_duration": WEEK}
    return config


def _accelerator(pool: GkePool) -> gcp.container.NodePoolNodeConfigGuestAcceleratorArgsDict:
    accelerator: gcp.container.NodePoolNodeConfigGuestAcceleratorArgsDict = {
        "type": GPUS[pool.gpu].accelerator,
        "count": pool.machine.gpus,
        # The default driver can be too old for current CUDA images.
        "gpu_driver_installation_config": {"gpu_driver_version": "LATEST"},
    }
    if pool.sharing and pool.sharing.profile:
        accelerator["gpu_partition_size"] = pool.sharing.profile
    elif pool.sharing and pool.sharing.clients:
        accelerator["gpu_sharing_config"] = {
            "gpu_sharing_strategy": STRATEGIES[pool.sharing.strategy],
            "max_shared_clients_per_gpu": pool.sharing.clients,
        }
    return accelerator
