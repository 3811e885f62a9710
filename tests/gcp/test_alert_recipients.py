import pulumi
import pytest

from tests.support.google_mocks import IAM_POLICY, Google, declare
from tests.support.stacks import stack_settings


@pytest.mark.parametrize(
    ("alerts", "expected"),
    [
        (None, {"owner@example.com", "platform@example.com"}),
        ({"emails": ["oncall@example.com"]}, {"oncall@example.com"}),
        ({"emails": []}, set()),
    ],
)
def test_alerts_go_to_the_projects_owners_unless_the_settings_say_otherwise(alerts, expected):
    google = declare(stack_settings("dev", alerts=alerts))
    addresses = {
        each.outputs["name"]: each.inputs["labels"]["email_address"]
        for each in google.of("NotificationChannel")
    }
    assert google.of("AlertPolicy")
    for policy in google.of("AlertPolicy"):
        assert {addresses[name] for name in policy.inputs["notificationChannels"]} == expected


@pytest.mark.parametrize("count", [0, 17])
def test_a_project_with_no_owner_or_too_many_must_name_the_addresses(monkeypatch, count):
    owners = [f"user:owner{number}@example.com" for number in range(count)]
    monkeypatch.setitem(IAM_POLICY, "roles/owner", owners)
    with pytest.raises(pulumi.RunError, match=rf"alerts\.emails is missing.* {count} users"):
        declare(stack_settings("dev"))


def test_owners_that_cannot_be_read_stop_the_program_with_the_remedy(monkeypatch):
    answer = Google.call

    def call(google, args):
        return ({}, [("project", "403")]) if "getIamPolicy" in args.token else answer(google, args)

    monkeypatch.setattr(Google, "call", call)
    with pytest.raises(pulumi.RunError, match=r"(?s)alerts\.emails.*403.*Give the addresses"):
        declare(stack_settings("dev"))
