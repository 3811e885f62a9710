"""Reads a Compute Engine reservation."""

import re
from dataclasses import dataclass

from greenflag.clients.google.api import GoogleApi, GoogleError

COMPUTE_URL = "https://compute.googleapis.com/compute/v1/"
PREFIX = re.compile(r"projects/([^/]+)/(?:zones/[^/]+/)?reservations/")


@dataclass(frozen=True)
class Reservation:
    """A reservation's machine type, size and use."""

    name: str
    machine: str | None
    count: int
    in_use: int
    by_name_only: bool
    """False if any matching VM may take its machines."""


def locate(given: str, own_project: str) -> tuple[str, str]:
    """Returns a reservation's project and name from any form that GKE takes, less its block."""
    prefix = PREFIX.match(given)
    project, rest = (prefix[1], given[prefix.end() :]) if prefix else (own_project, given)
    return project, rest.partition("/")[0]


def read_reservation(api: GoogleApi, project: str, name: str, zone: str) -> Reservation | None:
    """Returns the reservation, or None if it does not exist. Errors include their remedy."""
    path = f"projects/{project}/zones/{zone}/reservations/{name}"
    try:
        found = api.get(api.endpoint("compute", COMPUTE_URL) + path)
    except GoogleError as error:
        if error.status == 404:
            return None
        raise GoogleError(
            f"{error} Grant roles/compute.viewer on {project}.", error.status
        ) from error
    specific = found.get("specificReservation", {})
    return Reservation(
        name=name,
        machine=specific.get("instanceProperties", {}).get("machineType"),
        count=int(specific.get("count", 0)),
        in_use=int(specific.get("inUseCount", 0)),
        by_name_only=bool(found.get("specificReservationRequired")),
    )
