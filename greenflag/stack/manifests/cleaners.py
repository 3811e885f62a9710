"""DaemonSets that delete a stack's caches from someone else's nodes when the stack leaves them."""

import hashlib

from greenflag.contract import labels
from greenflag.contract.environment import CACHE
from greenflag.stack.fleet.topology import RunnerSetSpec
from greenflag.stack.manifests.context import AWAIT_DELETION_ONLY, Manifest, ManifestContext
from greenflag.stack.manifests.placement import place_beside
from greenflag.stack.manifests.pod import GRACE_SECONDS, cache_of

RESOURCES = {
    "requests": {"cpu": "1m", "memory": "32Mi"},
    "limits": {"cpu": "100m", "memory": "128Mi"},
}
# Root with just the rights to delete files of other users.
SECURITY = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"], "add": ["DAC_OVERRIDE", "FOWNER"]},
    "runAsUser": 0,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def cache_cleaners(plan: ManifestContext) -> list[Manifest]:
    """One DaemonSet for each role and cache folder. The stack's own nodes go with their disks."""
    if not plan.host or plan.host.keep_caches:
        return []
    users: dict[tuple[str, str], list[RunnerSetSpec]] = {}
    for runners in plan.sets:
        if runners.role != "release":
            users.setdefault((runners.role, cache_of(plan, runners).folder), []).append(runners)
    return [_cleaner(plan, role, folder, sets) for (role, folder), sets in users.items()]


def _cleaner(plan: ManifestContext, role: str, folder: str, sets: list[RunnerSetSpec]) -> Manifest:
    # The folder is in the name, so that a new `cachePath` removes the cleaner of the old one.
    name = plan.settings.names.of("clean", role, hashlib.sha256(folder.encode()).hexdigest()[:6])
    pod_labels = {**plan.stack_label, labels.ROLE: "cleaner", "app": name}
    container = {
        "name": "cleaner",
        "image": plan.dind_image,
        "command": ["python3", "-I", "-m", "greenflag.runtime.pod.sidecar.cleaner", role],
        "resources": RESOURCES,
        "securityContext": SECURITY,
        "volumeMounts": [{"name": "cache", "mountPath": CACHE.as_posix()}],
    }
    pod = {
        **plan.pod_basics(),
        **place_beside(plan, sets),
        "automountServiceAccountToken": False,
        # As process 1, a cleaner that is still starting would never hear that it is to end.
        "shareProcessNamespace": True,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "containers": [container],
        "volumes": [{"name": "cache", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}],
    }
    spec = {
        # A rolling update would end each pod, and so empty the caches at every new image.
        "updateStrategy": {"type": "OnDelete"},
        "selector": {"matchLabels": pod_labels},
        "template": {"metadata": {"labels": pod_labels}, "spec": pod},
    }
    manifest = plan.manifest("apps/v1", "DaemonSet", name, spec=spec)
    manifest["metadata"]["annotations"] = AWAIT_DELETION_ONLY
    return manifest
