"""Adds a pool of spot B200 nodes to a GKE cluster that exists already."""

import pulumi
import pulumi_gcp as gcp

from greenflag.components import GpuNodePool, GpuNodePoolArgs, require_policy_pack

require_policy_pack()

account = gcp.serviceaccount.Account("nodes", account_id="b200-nodes")
role = gcp.projects.IAMMember(
    "nodes",
    project=pulumi.Config("gcp").require("project"),
    role="roles/container.defaultNodeServiceAccount",
    member=account.member,
)
pool = GpuNodePool(
    "b200",
    GpuNodePoolArgs(
        cluster=pulumi.Config().require("cluster"),
        location="us-central1",
        service_account=account.email,
        gpu="b200",
        zones=["us-central1-b"],
        capacity="spot",
        max_nodes=2,
    ),
    pulumi.ResourceOptions(depends_on=[role]),
)

pulumi.export("nodeSelector", pool.node_labels)
pulumi.export("maxGpus", pool.max_gpus)
