"""A VPC network for a cluster whose nodes have no public address and reach out through NAT."""

from dataclasses import dataclass
from ipaddress import IPv4Network
from itertools import combinations

import pulumi
import pulumi_gcp as gcp

from greenflag.components.arguments import Problems, validate
from greenflag.settings.base import Model
from greenflag.stack.fleet.gcp_requirements import MTU

PODS_RANGE = "pods"
SERVICES_RANGE = "services"


@dataclass(frozen=True, kw_only=True)
class NetworkArgs:
    """The arguments of `Network`."""

    name: pulumi.Input[str]
    """The name in GCP of the network, and of its subnetwork, router and NAT."""
    region: pulumi.Input[str]
    nodes_cidr: str = "10.0.0.0/20"
    pods_cidr: str = "10.4.0.0/14"
    services_cidr: str = "10.0.16.0/20"


class _Ranges(Model):
    nodes_cidr: IPv4Network
    pods_cidr: IPv4Network
    services_cidr: IPv4Network


def _overlaps(ranges: _Ranges) -> Problems:
    for (first_name, first), (second_name, second) in combinations(ranges, 2):
        if first.overlaps(second):
            yield second_name, f"{second} overlaps {first_name}, {first}. Move one of them."


class Network(pulumi.ComponentResource):
    """A network with one subnetwork, secondary ranges for pods and services, and Cloud NAT."""

    network_id: pulumi.Output[str]
    subnetwork_id: pulumi.Output[str]

    def __init__(
        self, name: str, args: NetworkArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        validate(f"Network {name}", _Ranges, args, _overlaps)
        super().__init__("greenflag:index:Network", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)

        network = gcp.compute.Network(
            name, name=args.name, auto_create_subnetworks=False, mtu=MTU, opts=child
        )
        subnet = gcp.compute.Subnetwork(
            name,
            name=args.name,
            region=args.region,
            network=network.id,
            ip_cidr_range=args.nodes_cidr,
            secondary_ip_ranges=[
                {"range_name": PODS_RANGE, "ip_cidr_range": args.pods_cidr},
                {"range_name": SERVICES_RANGE, "ip_cidr_range": args.services_cidr},
            ],
            # Keeps image pulls off the NAT, which charges by the byte.
            private_ip_google_access=True,
            opts=child,
        )
        router = gcp.compute.Router(
            name, name=args.name, region=args.region, network=network.id, opts=child
        )
        gcp.compute.RouterNat(
            name,
            name=args.name,
            region=args.region,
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
        self.subnetwork_id = subnet.id
        self.register_outputs({"networkId": self.network_id, "subnetworkId": self.subnetwork_id})
