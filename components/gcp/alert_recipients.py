"""Decides who gets the stack's alerts: the configured addresses, or else the project's owners."""

import json

import pulumi
import pulumi_gcp as gcp

from greenflag.settings.cloud import MAX_ALERT_EMAILS
from greenflag.settings.stack import Settings

REMEDY = "Give the addresses that alerts go to, or [] to see them in Cloud Monitoring only."


def alert_recipients(settings: Settings, parent: pulumi.Resource) -> tuple[str, ...]:
    """Returns email addresses. It blocks, since each address is a resource of its own."""
    if settings.alerts.emails is not None:
        return settings.alerts.emails
    owners = _project_owners(str(settings.project), parent)
    if not 1 <= len(owners) <= MAX_ALERT_EMAILS:
        raise pulumi.RunError(
            f"greenflag:alerts.emails is missing. Alerts then go to the project's owners, but "
            f"{len(owners)} users or groups own {settings.project} directly, and an alert takes "
            f"1 to {MAX_ALERT_EMAILS}. {REMEDY}"
        )
    return owners


def _project_owners(project: str, parent: pulumi.Resource) -> tuple[str, ...]:
    try:
        policy = gcp.projects.get_iam_policy(project, pulumi.InvokeOptions(parent=parent))
    except Exception as error:  # The SDK has no narrower type for a provider's refusal.
        raise pulumi.RunError(
            f"greenflag:alerts.emails is missing, and the owners of {project}, who would get the "
            f"alerts, cannot be read: {error}\n`greenflag doctor` checks the login. Or: {REMEDY}"
        ) from None
    emails = set()
    for binding in json.loads(policy.policy_data).get("bindings", []):
        if binding["role"] != "roles/owner":
            continue
        for member in binding.get("members", []):
            kind, _, email = member.partition(":")
            if kind in ("user", "group"):
                emails.add(email.lower())
    return tuple(sorted(emails))
