"""The alerts. Each carries its first steps, and names its section of docs/runbooks.md."""

from dataclasses import dataclass
from typing import Literal

from greenflag.settings.stack import Settings
from greenflag.stack.fleet.topology import topology
from greenflag.stack.monitoring.idleness import idle_nodes
from greenflag.stack.monitoring.series import MetricSeries

FULL_DISK = 0.85
"""Caches are trimmed well below this, and the kubelet evicts jobs at 90%."""


@dataclass(frozen=True)
class Alert:
    runbook: str
    """Its heading in the runbooks."""
    subject: str
    """What it watches, where several alerts share a runbook."""
    query: str
    minutes: int
    """How long the query must hold."""
    severity: Literal["WARNING", "ERROR"]
    steps: str

    @property
    def title(self) -> str:
        return f"{self.runbook} ({self.subject})" if self.subject else self.runbook

    def documentation(self, settings: Settings) -> str:
        return (
            f"{self.steps}\n\n"
            f"To reach the cluster: `gcloud container clusters get-credentials "
            f"{settings.names.cluster} --project {settings.project} --location {settings.region} "
            f"--dns-endpoint`\n\n"
            f'The full runbook is "{self.runbook}" in greenflag\'s docs/runbooks.md.'
        )


def alerts(settings: Settings) -> list[Alert]:
    series = MetricSeries(settings.names.cluster)
    site, sets = next(each for each in topology(settings).items() if each[0].context is None)
    gpus = sorted({pool.gpu for pool in settings.gke_pools.values()})
    return [
        *(_idle_node(settings, gpu) for gpu in gpus),
        _queue(series, site.namespace),
        *(_lost_listener(series, each.label) for each in sets if each.mode == "scale-set"),
        _filling_disk(series),
    ]


def _idle_node(settings: Settings, gpu: str) -> Alert:
    return Alert(
        "Idle GPU node",
        gpu,
        idle_nodes(settings, gpu),
        # A large model can take most of an hour to download and load.
        60,
        "WARNING",
        "A GPU node has done no work for an hour, and the settings do not ask for it. Run "
        "`kubectl describe node` on it. Cancel a hung job in GitHub, or delete the pod that "
        "keeps the autoscaler from removing the node.",
    )


def _queue(series: MetricSeries, namespace: str) -> Alert:
    has_room = f"{series.by_set('gha_running_jobs')} < {series.by_set('gha_max_runners')}"
    return Alert(
        "Jobs queued with no runner",
        "",
        f"{series.waiting_jobs()} > 0 and {has_room}",
        30,
        "ERROR",
        "Jobs have waited for half an hour, though their scale set is below its maximum. Run "
        f"`greenflag doctor --stack STACK`, then `kubectl -n {namespace} describe pod` on a "
        "pending pod. Its events name a lack of quota or capacity.",
    )


def _lost_listener(series: MetricSeries, label: str) -> Alert:
    return Alert(
        "Lost listener",
        label,
        f"absent({series.listener('gha_max_runners', label)})",
        15,
        "ERROR",
        f"Nothing is taking jobs for {label}, so they queue in GitHub unseen. Run `greenflag "
        "doctor --stack STACK`. The usual causes are a retired runner version and a revoked "
        "App key.",
    )


def _filling_disk(series: MetricSeries) -> Alert:
    return Alert(
        "Filling cache disk",
        "",
        f"{series.disk_share()} > {FULL_DISK}",
        15,
        "WARNING",
        f"A node's disk is over {FULL_DISK:.0%} full, and its jobs are stopped at 90%. Run "
        "`greenflag caches reset --stack STACK`. If it fills again, its running jobs alone are "
        "too large for it.",
    )
