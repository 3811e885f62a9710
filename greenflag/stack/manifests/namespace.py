"""What a site's namespace needs before any runner, whatever the mode."""

import base64
import json
from collections import Counter

from greenflag.contract.labels import ADMISSION_GATE
from greenflag.settings.pools import ExistingPool
from greenflag.settings.stack import Registry, Settings
from greenflag.stack.fleet.compute_classes import compute_classes
from greenflag.stack.fleet.footprint import pool_groups
from greenflag.stack.fleet.topology import runner_namespace_of
from greenflag.stack.manifests.context import DeferredInput, Manifest, ManifestContext, gpu_resource


def namespace(plan: ManifestContext) -> Manifest:
    """For the stack's own cluster. An existing namespace is its owner's."""
    labels = {**plan.stack_label, "pod-security.kubernetes.io/enforce": "privileged"}
    metadata = {"name": plan.site.namespace, "labels": labels}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def admission_test(settings: Settings, pool: ExistingPool) -> Manifest:
    """A pod that needs what runners need, and is never scheduled.

    Pod Security admits a Deployment or scale set and then refuses its pods out of sight. This pod
    comes first in its namespace, so `up` stops at once and names the cause.
    """
    container = {
        "name": "dind",
        # Never pulled. A digest would tie the test to the images, which take minutes to build.
        "image": f"{settings.registry_url}/{settings.names.support_repository}/dind:none",
        "securityContext": {"privileged": True},
        "resources": {"limits": {"cpu": "100m", "memory": "128Mi"}},
    }
    site = runner_namespace_of(settings, pool)
    pools = [
        each
        for each in settings.existing_pools.values()
        if runner_namespace_of(settings, each) == site
    ]
    paths = {settings.builders.cache_path or pool.cache_path, *(each.cache_path for each in pools)}
    spec = {
        "automountServiceAccountToken": False,
        "schedulingGates": [{"name": ADMISSION_GATE}],
        "containers": [container],
        "volumes": [
            {"name": f"cache-{number}" if number else "cache", "hostPath": {"path": path}}
            for number, path in enumerate(sorted(paths))
        ],
    }
    name = settings.names.of("needs-privileged-pods-and-host-paths")
    never_ready = {"pulumi.com/skipAwait": "true"}
    metadata = {"name": name, "namespace": pool.namespace, "annotations": never_ready}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def app_secret(plan: ManifestContext, key: DeferredInput) -> Manifest:
    app = plan.settings.github_app
    data = {
        "github_app_id": str(app.id),
        "github_app_installation_id": str(app.installation_id),
        "github_app_private_key": key,
    }
    return plan.manifest("v1", "Secret", plan.app_secret, stringData=data)


def docker_config(registry: Registry, password: str) -> str:
    auth = base64.b64encode(f"{registry.username}:{password}".encode()).decode()
    return json.dumps({"auths": {registry.url.partition("/")[0]: {"auth": auth}}})


def pull_secret(plan: ManifestContext, config: DeferredInput) -> list[Manifest]:
    if not plan.pull_secret or (plan.host and plan.host.pull_secret):
        return []
    body = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config}}
    return [plan.manifest("v1", "Secret", plan.pull_secret, **body)]


def no_inbound(plan: ManifestContext) -> Manifest:
    """The controller and listeners lack the label, so that their metrics can be scraped."""
    spec = {"podSelector": {"matchLabels": plan.stack_label}, "policyTypes": ["Ingress"]}
    name = plan.settings.names.of("no-inbound")
    return plan.manifest("networking.k8s.io/v1", "NetworkPolicy", name, spec=spec)


def gpu_quota(plan: ManifestContext) -> list[Manifest]:
    """Holds the namespace to the GPUs that the limits were checked against."""
    if plan.host and not plan.host.quota:
        return []
    groups = pool_groups(plan.settings)
    units: Counter[str] = Counter()
    for name, pool in plan.pools.items():
        units[f"requests.{gpu_resource(pool)}"] += groups[name].units
    spec = {"hard": {resource: str(count) for resource, count in units.items()}}
    return [plan.manifest("v1", "ResourceQuota", plan.settings.names.of("gpus"), spec=spec)]


def pool_preferences(plan: ManifestContext) -> list[Manifest]:
    """GKE adds nodes to the first pool of a class that has capacity."""
    if plan.host:
        return []
    return [
        {
            "apiVersion": "cloud.google.com/v1",
            "kind": "ComputeClass",
            "metadata": {"name": name, "labels": plan.stack_label},
            "spec": {
                "priorities": [{"nodepools": [plan.settings.names.node_pool(p)]} for p in pools],
                # Nodes from outside these pools would be outside the limits too.
                "whenUnsatisfiable": "DoNotScaleUp",
            },
        }
        for name, pools in sorted(compute_classes(plan.settings).items())
    ]
