"""Peak GPUs against a project's live quota and reservations.

Google gives the limit and not its use, so other users of the project are not counted.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from greenflag.fleet.capacity import Breach, Group, listed
from greenflag.services.google_api import GoogleApi, GoogleError

QUOTAS_URL = "https://cloudquotas.googleapis.com/v1/"
COMPUTE_URL = "https://compute.googleapis.com/compute/v1/"
BY_FAMILY = "GPUS-PER-GPU-FAMILY-per-project-region"
ALL_REGIONS = "GPUS-ALL-REGIONS-per-project"
UNLIMITED = -1


def shortfalls(api: GoogleApi, groups: Iterable[Group]) -> Iterator[Breach]:
    """Raises GoogleError, with its remedy, when the project cannot be read."""
    reserved: dict[tuple[str, str], list[Group]] = defaultdict(list)
    unreserved = []
    for group in groups:
        if not group.peak_gpus or group.rent is not None:
            continue
        if group.reservation:
            # A reservation took its quota when it was made.
            reserved[group.reservation, group.zones[0]].append(group)
        else:
            unreserved.append(group)
    for (name, zone), users in reserved.items():
        if message := _reservation_shortfall(api, name, zone, users):
            yield Breach(tuple(users), message)
    if unreserved:
        yield from _quota_shortfalls(api, unreserved)


def _reservation_shortfall(api: GoogleApi, given: str, zone: str, users: list[Group]) -> str | None:
    long_form = re.match(r"projects/([^/]+)/(?:zones/[^/]+/)?reservations/([^/]+)", given)
    project, name = long_form.groups() if long_form else (api.project, given)
    url = (
        f"{api.endpoint('compute', COMPUTE_URL)}projects/{project}/zones/{zone}/reservations/{name}"
    )
    try:
        reservation = api.get(url)
    except GoogleError as error:
        if error.status == 404:
            return (
                f"Project {project} has no reservation {name} in {zone}. Correct the name or the "
                "zone: `gcloud compute reservations list` shows both."
            )
        raise GoogleError(
            f"{error} Grant roles/compute.viewer on {project}.", error.status
        ) from error

    held = reservation.get("specificReservation", {})
    machine, count = (
        held.get("instanceProperties", {}).get("machineType"),
        int(held.get("count", 0)),
    )
    nodes = sum(group.max_nodes + group.surge for group in users)
    who = listed([group.name for group in users])
    if wrong := [group for group in users if machine and group.machine != machine]:
        return (
            f"Reservation {name} holds {machine}, and {wrong[0].name} needs {wrong[0].machine}. "
            "Use a reservation of that machine type."
        )
    if not reservation.get("specificReservationRequired"):
        return (
            f"Reservation {name} is open to any VM, so {who} cannot ask for it by name. "
            "Use one made with --require-specific-reservation."
        )
    if nodes > count:
        return (
            f"Reservation {name} holds {count} nodes, and {who} may need {nodes}. "
            f"Lower the node maximum to {count}, or enlarge the reservation."
        )
    return None


def _quota_shortfalls(api: GoogleApi, groups: list[Group]) -> Iterator[Breach]:
    quotas = _read_quotas(api)
    demand: dict[tuple[str, str | None, float], list[Group]] = defaultdict(list)
    for group in groups:
        quota, limit = _regional_quota(quotas, group)
        demand[quota, group.region, limit].append(group)
    if ALL_REGIONS in quotas:
        demand[ALL_REGIONS, None, _limit(quotas[ALL_REGIONS], {})] = groups
    for (quota, region, limit), users in demand.items():
        if (peak := sum(group.peak_gpus for group in users)) > limit:
            yield Breach(
                tuple(users),
                f"Project {api.project} has a quota of {limit:.0f} for {quota}"
                f"{f' in {region}' if region else ''}, and {listed([g.name for g in users])} may "
                f"need {peak}. Lower the node maximum, or request more under IAM & Admin, Quotas.",
            )


def _read_quotas(api: GoogleApi) -> dict[str, list[Any]]:
    service = f"projects/{api.project}/locations/global/services/compute.googleapis.com"
    url = f"{api.endpoint('cloudQuotas', QUOTAS_URL)}{service}/quotaInfos"
    try:
        infos = api.pages(url, "quotaInfos", pageSize=500)
        return {info["quotaId"]: info.get("dimensionsInfos", []) for info in infos}
    except GoogleError as error:
        remedy = "Turn on cloudquotas.googleapis.com, and grant roles/cloudquotas.viewer."
        raise GoogleError(f"{error} {remedy}", error.status) from error


def _regional_quota(quotas: dict[str, list[Any]], group: Group) -> tuple[str, float]:
    """The quota that the group's nodes draw on, and its limit."""
    model = str(group.gpu).removesuffix("-40gb").upper()
    family = f"NVIDIA_{model.replace('-', '_')}"
    scope = {"region": group.region, "gpu_family": family}
    standard = f"NVIDIA-{model}-GPUS-per-project-region"
    choices = {standard: standard, f"{BY_FAMILY} ({family})": BY_FAMILY}
    if group.capacity in ("spot", "flex-start"):
        # A project without preemptible quota draws on its standard quota.
        choices = {f"PREEMPTIBLE-{standard}": f"PREEMPTIBLE-{standard}", **choices}
    limits = [(name, _limit(quotas[id_], scope)) for name, id_ in choices.items() if id_ in quotas]
    return next((each for each in limits if each[1]), limits[0] if limits else (standard, 0))


def _limit(entries: list[Any], scope: dict[str, str | None]) -> float:
    """Google lists entries from the most specific to the least. An empty one means 0."""
    for entry in entries:
        places = entry.get("applicableLocations", ["global"])
        matches = all(scope.get(key) == value for key, value in entry.get("dimensions", {}).items())
        if matches and (scope.get("region") in places or "global" in places):
            value = int(entry.get("details", {}).get("value", 0))
            return float("inf") if value == UNLIMITED else value
    return 0
