"""Reads a node pool's location and its number of zones."""

import re
from collections.abc import Sequence
from typing import Any

from greenflag.audit.model import UNKNOWN, Resource, Uncountable, known, need, peek
from greenflag.hardware.zones import region_of

DEFAULT_ZONES = 3
REGION_ZONES = {"us-central1": 4}
"""The regions that have more zones than a regional cluster takes by default."""


def zone_count(pool: Any, location: str | None, owners: Sequence[Resource]) -> tuple[int, str]:
    """Returns a pool's number of zones, and a phrase that explains it in a message.

    `owners` are the clusters that the pool may be in.
    """
    if own := need(pool, "nodeLocations"):
        return len(own), ""
    if location is None:
        places = [location_of(cluster, []) for cluster in owners]
        if not places or None in places:
            raise Uncountable(
                "its zones are unknown in the preview. Set nodeLocations or location."
            )
        # An id is unknown until its cluster exists, so it may be that of any new cluster.
        return max(zone_count(pool, place, owners) for place in places)
    regional = location == region_of(location)
    owners = [cluster for cluster in owners if location_of(cluster, []) in (location, None)]
    if not owners:
        # A zonal cluster, too, may have nodes in every zone of its region.
        count = REGION_ZONES.get(str(region_of(location)), DEFAULT_ZONES)
        return count, ", all that the region has, since nodeLocations is not set"
    counts = []
    for cluster in owners:
        listed = need(cluster.props, "nodeLocations") or []
        if regional:
            counts.append(len(listed) or DEFAULT_ZONES)
        else:
            counts.append(1 + sum(zone != location for zone in listed))
    return max(counts), " of its cluster"


def location_of(resource: Resource, owners: Sequence[Resource]) -> str | None:
    """Returns the zone or region of a cluster or a pool, or None if it is not known."""
    given = peek(resource.props, "location")
    if given not in (None, UNKNOWN):
        return str(given)
    if match := re.search(r"/(?:locations|zones)/([^/]+)/", str(resource.props.get("cluster"))):
        return match[1]
    if clusters := [owner for owner in owners if owner is not resource]:
        places = {location_of(cluster, []) for cluster in clusters}
        return places.pop() if len(places) == 1 else None
    default = known(resource.provider, "zone") or known(resource.provider, "region")
    return None if given else default
