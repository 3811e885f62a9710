"""A network of the stack's own, in which nodes have no public address and reach out by NAT."""

from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from greenflag.settings.stack import Settings
from greenflag.stack.fleet.gcp_requirements import MTU

PODS_RANGE = "pods"
SERVICES_RANGE = "services"


@dataclass(frozen=True)
class NetworkArgs:
    settings: Settings


class Network(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: NetworkArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Network", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        physical, region = args.settings.names.of(), args.settings.region

        network = gcp.compute.Network(
            name, name=physical, auto_create_subnetworks=False, mtu=MTU, opts=child
        )
        subnet = gcp.compute.Subnetwork(
            name,
            name=physical,
            region=region,
            network=network.id,
            ip_cidr_range="10.0.0.0/20",
            secondary_ip_ranges=[
                {"range_name": PODS_RANGE, "ip_cidr_range": "10.4.0.0/14"},
                {"range_name": SERVICES_RANGE, "ip_cidr_range": "10.0.16.0/20"},
            ],
            # Keeps image pulls off the NAT, which charges by the byte.
            private_ip_google_access=True,
            opts=child,
        )
        router = gcp.compute.Router(
            name, name=physical, region=region, network=network.id, opts=child
        )
        gcp.compute.RouterNat(
            name,
            name=physical,
            region=region,
            router=router.name,
            nat_ip_allocate_option="AUTO_ONLY",
            source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
            # The default of 64 ports a node drops connections in parallel downloads.
            enable_dynamic_port_allocation=True,
            enable_endpoint_independent_mapping=False,
            min_ports_per_vm=1024,
            max_ports_per_vm=32768,
            opts=child,
        )

        self.network_id = network.id
        self.subnet_id = subnet.id
        self.register_outputs({"networkId": self.network_id, "subnetId": self.subnet_id})
