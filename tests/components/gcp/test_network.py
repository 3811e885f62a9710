import pulumi
import pytest

from greenflag.components.gcp.network import Network, NetworkArgs


@pytest.mark.parametrize(
    ("pods_cidr", "message"),
    [
        ("10.0.0.0/14", "pods_cidr: 10.0.0.0/14 overlaps nodes_cidr"),
        ("10.4.0.1/14", "pods_cidr: is"),
    ],
)
def test_a_range_that_google_would_refuse_is_refused_by_name(pods_cidr, message):
    with pytest.raises(pulumi.RunError, match=message):
        Network("network", NetworkArgs(name="network", region="us-central1", pods_cidr=pods_cidr))
