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


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(pulumi.log, "warn", lambda message, *_: said.append(message))
    return said


@pytest.mark.parametrize(("count", "warning"), [(0, "reach nobody"), (16, ""), (17, "first 16")])
def test_no_owner_or_too_many_is_only_a_warning(monkeypatch, warnings, count, warning):
    emails = [f"owner{number:02}@example.com" for number in range(count)]
    monkeypatch.setitem(IAM_POLICY, "roles/owner", [f"user:{each}" for each in reversed(emails)])
    channels = declare(stack_settings("dev")).of("NotificationChannel")
    assert sorted(each.inputs["labels"]["email_address"] for each in channels) == emails[:16]
    assert [warning in each for each in warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [(({}, [("project", "403")]), "403"), ({}, "no user"), ({"policyData": "{}"}, "no user")],
)
def test_owners_that_cannot_be_read_are_only_a_warning(monkeypatch, warnings, reply, reason):
    answer = Google.call

    def call(google, args):
        return reply if "getIamPolicy" in args.token else answer(google, args)

    monkeypatch.setattr(Google, "call", call)
    google = declare(stack_settings("dev"))
    assert google.of("AlertPolicy")
    assert not google.of("NotificationChannel")
    (warning,) = warnings
    assert "alerts.emails" in warning
    assert reason in warning
