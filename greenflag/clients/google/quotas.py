"""Reads a project's Compute Engine limits from the Cloud Quotas API.

Google gives the limit and not its use, so other users of the project are not counted.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from greenflag.clients.google.api import GoogleApi, GoogleError

QUOTAS_URL = "https://cloudquotas.googleapis.com/v1/"
UNLIMITED = -1
REQUEST_MORE = "request more under IAM & Admin, Quotas"


@dataclass(frozen=True)
class QuotaLimits:
    """A project's Compute Engine quotas."""

    entries: Mapping[str, list[Any]]
    """By quota id. Google lists a quota's entries from the most specific to the least."""

    def limit(self, quota_id: str, **scope: str | None) -> float | None:
        """Returns the limit for a scope such as `region="us-central1"`, if Google lists one."""
        for entry in self.entries.get(quota_id, ()):
            locations = entry.get("applicableLocations", ["global"])
            dimensions = entry.get("dimensions", {})
            matches = all(scope.get(key) == value for key, value in dimensions.items())
            if matches and (scope.get("region") in locations or "global" in locations):
                value = int(entry.get("details", {}).get("value", 0))  # Google leaves out a 0.
                return float("inf") if value == UNLIMITED else value
        return None

    def names_family(self, quota_id: str, family: str) -> bool:
        """Whether a quota that is split by machine family has an entry for this family."""
        entries = self.entries.get(quota_id, ())
        return any(entry.get("dimensions", {}).get("vm_family") == family for entry in entries)


def read_limits(api: GoogleApi) -> QuotaLimits:
    """Reads every quota of the project. A GoogleError from here includes its remedy."""
    service = f"projects/{api.project}/locations/global/services/compute.googleapis.com"
    url = f"{api.endpoint('cloudQuotas', QUOTAS_URL)}{service}/quotaInfos"
    try:
        infos = api.pages(url, "quotaInfos", pageSize=500)
        return QuotaLimits({info["quotaId"]: info.get("dimensionsInfos", []) for info in infos})
    except GoogleError as error:
        remedy = "Turn on cloudquotas.googleapis.com, and grant roles/cloudquotas.viewer."
        raise GoogleError(f"{error} {remedy}", error.status) from error
