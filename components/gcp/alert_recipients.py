"""Decides who gets the stack's alerts: the configured addresses, or else the project's owners."""

import json

import pulumi
import pulumi_gcp as gcp

from greenflag.settings.cloud import MAX_ALERT_EMAILS
from greenflag.settings.stack import Settings

REMEDY = "Set it to the addresses that alerts go to, or to [] for Cloud Monitoring's console only."


def alert_recipients(settings: Settings, parent: pulumi.Resource) -> tuple[str, ...]:
    """Returns email addresses. It blocks, since each address is a resource of its own."""
    if settings.alerts.emails is not None:
        return settings.alerts.emails

    def warn(consequence: str) -> None:
        pulumi.log.warn(f"greenflag:alerts.emails is missing, and {consequence} {REMEDY}")

    project = str(settings.project)
    try:
        policy = gcp.projects.get_iam_policy(project, pulumi.InvokeOptions(parent=parent))
    except Exception as error:  # The SDK has no narrower type for a provider's refusal.
        warn(f"the owners of {project} cannot be read, so alerts reach nobody: {error}\n")
        return ()
    # For a project that it cannot find, the provider answers with no data and no error.
    owners = _owners(policy.policy_data or "{}")
    if not owners:
        warn(f"no user or group owns {project} directly, so alerts reach nobody.")
    elif len(owners) > MAX_ALERT_EMAILS:
        warn(f"alerts reach only the first {MAX_ALERT_EMAILS} of {project}'s {len(owners)} owners.")
    return owners[:MAX_ALERT_EMAILS]


def _owners(policy_json: str) -> tuple[str, ...]:
    """The addresses of the users and groups with the Owner role, in alphabetical order."""
    emails = set()
    for binding in json.loads(policy_json).get("bindings", []):
        if binding["role"] != "roles/owner":
            continue
        for member in binding.get("members", []):
            kind, _, email = member.partition(":")
            if kind in ("user", "group"):
                emails.add(email.lower())
    return tuple(sorted(emails))
