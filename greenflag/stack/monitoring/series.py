"""PromQL for the metrics of one cluster: from DCGM, the scale sets' listeners and GKE itself."""

import json
from dataclasses import dataclass

from greenflag.hardware.gpus import GPUS

BUSY_PERCENT = 5
NODE = "instance"
"""Managed Prometheus names a DaemonSet's node here. DCGM's own label changes with its version."""


@dataclass(frozen=True)
class MetricSeries:
    """Builds PromQL expressions that are limited to one cluster."""

    cluster: str

    def of(self, metric: str, *matchers: str) -> str:
        selector = ",".join((f'cluster="{self.cluster}"', *matchers))
        return f"{metric}{{{selector}}}"

    def listener(self, metric: str, label: str) -> str:
        return self.of(metric, f'name="{label}"')

    def node(self, metric: str) -> str:
        matchers = f'monitored_resource="k8s_node",cluster_name="{self.cluster}"'
        return f"max by (node_name) (kubernetes_io:node_{metric}{{{matchers}}})"

    def up(self, by: str, *matchers: str) -> str:
        """Selects one series for each GPU (by `UUID`) or GPU node (by `NODE`)."""
        # Unlike utilisation, memory is reported under MIG too.
        return f"max by ({by}) ({self.of('DCGM_FI_DEV_FB_USED', *matchers)})"

    def busy(self, by: str, *matchers: str) -> str:
        """Selects the series of `up` that did work in the last five minutes."""
        # MIG reports only the second metric.
        floors = {
            "DCGM_FI_DEV_GPU_UTIL": BUSY_PERCENT,
            "DCGM_FI_PROF_GR_ENGINE_ACTIVE": BUSY_PERCENT / 100,
        }
        either = " or ".join(
            f"max by ({by}) (max_over_time({self.of(metric, *matchers)}[5m])) > {floor}"
            for metric, floor in floors.items()
        )
        return f"({either})"

    def waiting_jobs(self) -> str:
        """Counts each scale set's queued jobs. Its assigned jobs include the running ones."""
        return f"({self.by_set('gha_assigned_jobs')} - {self.by_set('gha_running_jobs')})"

    def by_set(self, metric: str) -> str:
        # A restarted listener's old series lingers for minutes, so these must not be summed.
        return f"max by (name) ({self.of(metric)})"

    def disk_share(self) -> str:
        """Gives the used fraction of each node's cache disk."""
        used, total = (self.node(f"ephemeral_storage_{kind}_bytes") for kind in ("used", "total"))
        return f"({used} / {total})"


def gpu_matcher(gpu: str) -> str:
    """Returns the label matcher for GPUs of one model."""
    return f"modelName=~{json.dumps(f'.*{GPUS[gpu].product}.*')}"


def count(vector: str) -> str:
    """Counts a vector's series. Unlike PromQL's `count`, it gives zero for an empty one."""
    return f"(count({vector}) or vector(0))"
