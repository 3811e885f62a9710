"""`mode: deployment`: plain Deployments of runner pods, and the broker that serves them."""

import base64
import hashlib
import hmac

from greenflag.contract import labels
from greenflag.contract.environment import SEAL_KEY
from greenflag.stack.fleet.topology import RunnerSetSpec
from greenflag.stack.manifests.context import (
    AWAIT_DELETION_ONLY,
    DeferredInput,
    Manifest,
    ManifestContext,
)
from greenflag.stack.manifests.pod import pod_template
from greenflag.stack.manifests.system_pods import account, service_pod

READY_FILE = "/tmp/ready"


def deployment(plan: ManifestContext, runners: RunnerSetSpec) -> Manifest:
    # Neither starts a pod beyond `max`. Recreate also leaves none pending or refused by a quota
    # while the old one finishes its job, whereas builders need not all wait for the slowest.
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    spec = {
        "replicas": runners.max,
        "strategy": {"type": "Recreate"} if runners.gpus else rolling,
        "revisionHistoryLimit": 1,
        "selector": {"matchLabels": {**plan.stack_label, labels.RUNS_ON: runners.label}},
        "template": pod_template(plan, runners),
    }
    manifest = plan.manifest("apps/v1", "Deployment", runners.label, spec=spec)
    # A rollout lasts as long as the running job, or until a GPU is free, so Pulumi must not wait.
    # It must wait for a deletion, or the broker would go too soon.
    manifest["metadata"]["annotations"] = AWAIT_DELETION_ONLY
    return manifest


def seal_key(app_key: str) -> str:
    """Stable from one `up` to the next, and it tells nothing of the App key."""
    digest = hmac.digest(app_key.encode(), b"greenflag seal key", "sha256")
    return base64.urlsafe_b64encode(digest).decode()


def broker_access(plan: ManifestContext, key: DeferredInput) -> list[Manifest]:
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch", "patch", "delete"]}
    return [
        plan.manifest("v1", "Secret", plan.seal_secret, stringData={SEAL_KEY.name: key}),
        *account(plan, _name(plan), rule),
    ]


def broker(plan: ManifestContext) -> Manifest:
    settings = plan.settings
    selector = {**plan.stack_label, labels.MODE: "deployment"}
    options = {
        "owner": settings.owner,
        "app-id": settings.github_app.id,
        "installation-id": settings.github_app.installation_id,
        "selector": ",".join(f"{key}={value}" for key, value in selector.items()),
        "tag": hashlib.sha256(f"{settings.name}/{plan.site.name}".encode()).hexdigest()[:6],
        "app-key": "/keys/github_app_private_key",
        "seal-key": f"/keys/{SEAL_KEY.name}",
        "ready-file": READY_FILE,
    }
    container = {
        "env": [{"name": "GREENFLAG_RUNNER_GROUP_ID", "value": plan.group_id}],
        "startupProbe": {
            "exec": {"command": ["test", "-e", READY_FILE]},
            "periodSeconds": 1,
            "failureThreshold": 300,
        },
        "volumeMounts": [{"name": "keys", "mountPath": "/keys", "readOnly": True}],
    }
    # Files, unlike variables, follow a rotated key without a restart.
    sources = [{"secret": {"name": name}} for name in (plan.app_secret, plan.seal_secret)]
    template = service_pod(
        plan,
        _name(plan),
        ["broker", *(f"--{name}={value}" for name, value in options.items())],
        container,
        volumes=[{"name": "keys", "projected": {"sources": sources}}],
    )
    spec = {
        "replicas": 1,
        # Two brokers would each take the other's new credential for a lost one.
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": template["metadata"]["labels"]},
        "template": template,
    }
    return plan.manifest("apps/v1", "Deployment", _name(plan), spec=spec)


def _name(plan: ManifestContext) -> str:
    return plan.settings.names.of("broker")
