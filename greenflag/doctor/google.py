"""The GCP project: the deployer's rights, the first APIs, quota and reservations."""

from collections.abc import Iterator, Mapping
from typing import Any

from greenflag.doctor.finding import Finding, ok, problem, warning
from greenflag.fleet.footprint import footprint
from greenflag.fleet.google import DEPLOY_ROLES, FIRST_APIS
from greenflag.services.google_api import GoogleApi, GoogleError
from greenflag.services.quota import shortfalls
from greenflag.settings.stack import Settings

PROJECTS_URL = "https://cloudresourcemanager.googleapis.com/v1/"
SERVICES_URL = "https://serviceusage.googleapis.com/v1/"


def examine(settings: Settings, config: Mapping[str, Any]) -> Iterator[Finding]:
    project = str(settings.project)
    try:
        api = GoogleApi(config, project)
    except GoogleError as error:
        yield problem(project, str(error))
        return
    try:
        yield _roles(api)
        yield _first_apis(api)
    except GoogleError as error:
        hint = f" Check gcp:project, and run: {_enable(project)}" * (error.status in (403, 404))
        yield problem(project, f"{error}{hint}")
        return
    try:
        breaches = list(shortfalls(api, footprint(settings).groups))
    except GoogleError as error:
        yield warning("GPU quota", f"cannot be read: {error}")
        return
    yield from (problem("GPU quota", breach.message) for breach in breaches)
    if not breaches:
        yield ok("GPU quota", "the project's quota and reservations cover every pool at its peak")


def _roles(api: GoogleApi) -> Finding:
    url = (
        f"{api.endpoint('resourceManager', PROJECTS_URL)}projects/{api.project}:testIamPermissions"
    )
    held = api.post(url, {"permissions": list(DEPLOY_ROLES.values())}).get("permissions", ())
    if missing := [role for role, permission in DEPLOY_ROLES.items() if permission not in held]:
        return problem(api.project, f"you lack rights. Have these granted: {', '.join(missing)}.")
    return ok(api.project, "you have every role that `pulumi up` takes")


def _first_apis(api: GoogleApi) -> Finding:
    url = f"{api.endpoint('serviceUsage', SERVICES_URL)}projects/{api.project}/services"
    services = api.pages(url, "services", filter="state:ENABLED", pageSize=200)
    enabled = {service["name"].rpartition("/")[2] for service in services}
    if missing := [name for name in FIRST_APIS if name not in enabled]:
        return problem(api.project, f"{', '.join(missing)} is off. Run: {_enable(api.project)}")
    return ok(api.project, "the APIs that turn on the others are on")


def _enable(project: str) -> str:
    return f"gcloud services enable {' '.join(FIRST_APIS)} --project {project}"
