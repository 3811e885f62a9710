import pytest

from greenflag.doctor import google
from greenflag.fleet.google import FIRST_APIS
from tests.support.stacks import stack_settings

PERMISSIONS = "/projects/acme-inference:testIamPermissions"
SERVICES = "/projects/acme-inference/services"
RESERVATION = "/projects/acme-inference/zones/us-central1-b/reservations/b200-ci"


def refusal(code):
    return code, {"error": {"code": code, "message": "Refused", "status": "PERMISSION_DENIED"}}


def reservation(count):
    held = {"count": str(count), "instanceProperties": {"machineType": "a4-highgpu-8g"}}
    return {"specificReservationRequired": True, "specificReservation": held}


def one_service_a_page(request):
    page = int(request.args.get("pageToken", 0))
    more = {"nextPageToken": str(page + 1)} if page + 1 < len(FIRST_APIS) else {}
    return {"services": [{"name": f"projects/1/services/{FIRST_APIS[page]}"}], **more}


def findings(service):
    endpoints = ("resourceManager", "serviceUsage", "compute", "cloudQuotas")
    config = {f"gcp:{name}CustomEndpoint": service.url for name in endpoints}
    found = google.examine(stack_settings("prod"), config | {"gcp:accessToken": "token"})
    return [" ".join(finding) for finding in found if finding.level != "ok"]


@pytest.mark.parametrize(
    ("path", "reply", "expected"),
    [
        (PERMISSIONS, {}, "Have these granted: roles/artifactregistry.admin, "),
        (PERMISSIONS, refusal(403), "gcloud services enable cloudresourcemanager"),
        (SERVICES, {}, "is off. Run: gcloud services enable"),
        (RESERVATION, reservation(1), "holds 1 nodes"),
        (RESERVATION, refusal(404), "has no reservation b200-ci"),
        (RESERVATION, refusal(403), "warning GPU quota cannot be read"),
    ],
)
def test_each_fault_in_the_project_has_its_remedy(service, path, reply, expected):
    service.replies |= {
        PERMISSIONS: lambda request: request.json,
        SERVICES: one_service_a_page,
        RESERVATION: reservation(2),
    }
    assert findings(service) == []
    service.replies[path] = reply
    (finding,) = findings(service)
    assert expected in finding


def test_unusable_credentials_say_how_to_sign_in():
    (finding,) = google.examine(stack_settings("prod"), {"gcp:credentials": "{not JSON"})
    assert "gcloud auth application-default login" in finding.message
