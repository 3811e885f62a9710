"""Reading a region from the forms in which programs give a location."""

import pytest

from greenflag.audit.model import UNKNOWN
from greenflag.hardware.zones import region_of


@pytest.mark.parametrize(
    ("location", "region"),
    [
        ("us-central1", "us-central1"),
        ("europe-west4-ai1a", "europe-west4"),
        ("zones/us-east4-b", "us-east4"),
        # A project's id can look like a region.
        ("projects/acme-ml1/zones/us-east4-b", "us-east4"),
        ("https://www.googleapis.com/compute/v1/projects/acme-ml1/regions/us-east4/", "us-east4"),
        (UNKNOWN, None),
        (None, None),
    ],
)
def test_each_form_of_a_location_gives_its_region(location, region):
    assert region_of(location) == region
