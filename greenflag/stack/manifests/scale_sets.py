"""`mode: scale-set`: Helm values for GitHub's actions-runner-controller, and warm hours."""

from greenflag.names import fit
from greenflag.stack.fleet.sizing import Resources
from greenflag.stack.fleet.topology import RunnerSetSpec
from greenflag.stack.manifests.context import Manifest, ManifestContext
from greenflag.stack.manifests.placement import place_trusted
from greenflag.stack.manifests.pod import pod_template, resources
from greenflag.stack.manifests.system_pods import SERVICE_SIZE, TRUSTED, account, service_pod

CHARTS = "oci://ghcr.io/actions/actions-runner-controller-charts"
CONTROLLER_CHART = f"{CHARTS}/gha-runner-scale-set-controller"
SCALE_SET_CHART = f"{CHARTS}/gha-runner-scale-set"
CHART_VERSION = "0.14.2"
"""One for both charts: the controller deletes a scale set of another minor version."""

CONTROLLER_SIZE = Resources(100, 256)
# What the dashboard and the alerts read.
LISTENER_METRICS = {
    "gauges": {
        f"gha_{gauge}": {"labels": ["name"]}
        for gauge in ("assigned_jobs", "running_jobs", "min_runners", "max_runners")
    },
    "counters": {"gha_completed_jobs_total": {"labels": ["repository", "job_result"]}},
    "histograms": {"gha_job_startup_duration_seconds": {"labels": ["repository"]}},
}


def controller_name(plan: ManifestContext) -> str:
    """Named for the namespace: a second stack's controller there must fail, not fight the first."""
    return fit(f"{plan.site.namespace}-arc", 40)


def controller_values(plan: ManifestContext) -> Manifest:
    name = controller_name(plan)
    return {
        "fullnameOverride": name,
        "serviceAccount": {"name": name},
        # Roles in place of cluster roles, so that other namespaces can have controllers too.
        "flags": {"watchSingleNamespace": plan.site.namespace, "logLevel": "info"},
        "metrics": {
            "controllerManagerAddr": ":8080",
            "listenerAddr": ":8080",
            "listenerEndpoint": "/metrics",
        },
        "podLabels": TRUSTED,
        "resources": resources(plan, CONTROLLER_SIZE),
        **place_trusted(plan),
    }


def scale_set_values(plan: ManifestContext, runners: RunnerSetSpec) -> Manifest:
    listener = {"name": "listener", "resources": resources(plan, SERVICE_SIZE)}
    return {
        "githubConfigUrl": f"https://github.com/{plan.settings.owner}",
        "githubConfigSecret": plan.app_secret,
        "runnerGroup": plan.group_name,
        "runnerScaleSetName": runners.label,
        "maxRunners": runners.max,
        # With warm hours the CronJob owns this field, so neither Helm nor Pulumi sees drift.
        **({} if runners.warm else {"minRunners": runners.min}),
        # Without both, the chart looks the controller up in the cluster.
        "controllerServiceAccount": {
            "name": controller_name(plan),
            "namespace": plan.site.namespace,
        },
        "listenerMetrics": LISTENER_METRICS,
        "listenerTemplate": {
            "metadata": {"labels": TRUSTED},
            "spec": {"containers": [listener], **place_trusted(plan)},
        },
        "template": pod_template(plan, runners),
    }


def registration(plan: ManifestContext, runners: RunnerSetSpec) -> Manifest:
    """A patch to a scale set, which makes Pulumi wait until GitHub has registered the set.

    Helm returns as soon as the object exists, and GitHub may never offer a set the jobs that were
    queued before it. The controller reports `Running` once it is registered and has a listener.
    """
    annotations = {
        "pulumi.com/waitFor": "jsonpath={.status.phase}=Running",
        # The controller unregisters a set whose runner is retired, so a new version waits again.
        "greenflag.dev/runner-version": plan.settings.runner_version,
    }
    metadata = {"name": runners.label, "namespace": plan.site.namespace, "annotations": annotations}
    return {
        "apiVersion": "actions.github.com/v1alpha1",
        "kind": "AutoscalingRunnerSet",
        "metadata": metadata,
    }


def warm_hours(plan: ManifestContext, runners: RunnerSetSpec) -> list[Manifest]:
    """Each run sets what its own hour calls for, so a missed run or a new schedule heals."""
    if not runners.warm:
        return []
    name = fit(f"{runners.label}-warm", 52)
    rule = {
        "apiGroups": ["actions.github.com"],
        "resources": ["autoscalingrunnersets"],
        "resourceNames": [runners.label],
        "verbs": ["patch"],
    }
    hours = runners.warm.model_dump_json()
    words = ["warm", runners.label, f"--hours={hours}", f"--otherwise={runners.min}"]
    job = {
        "activeDeadlineSeconds": 600,
        "backoffLimit": 2,
        "template": service_pod(plan, name, words, {}, restartPolicy="Never"),
    }
    spec = {
        # Every time zone's hours begin on a quarter of an hour.
        "schedule": "*/15 * * * *",
        "concurrencyPolicy": "Replace",
        "startingDeadlineSeconds": 600,
        "successfulJobsHistoryLimit": 1,
        "jobTemplate": {"spec": job},
    }
    return [*account(plan, name, rule), plan.manifest("batch/v1", "CronJob", name, spec=spec)]


def listener_scraping(plan: ManifestContext) -> list[Manifest]:
    """For GKE's managed Prometheus."""
    if plan.host:
        return []
    spec = {
        "selector": {"matchLabels": {"app.kubernetes.io/component": "runner-scale-set-listener"}},
        "endpoints": [{"port": "metrics", "interval": "30s"}],
    }
    name = plan.settings.names.of("listeners")
    return [plan.manifest("monitoring.googleapis.com/v1", "PodMonitoring", name, spec=spec)]
