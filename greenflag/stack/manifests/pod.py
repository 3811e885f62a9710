"""The one pod template: for GPU runners, builders and the release runner, in both modes."""

from pathlib import Path
from typing import NamedTuple

from greenflag.contract import environment as paths
from greenflag.contract import labels
from greenflag.contract.environment import Pod, variable
from greenflag.settings.pools import ExistingPool
from greenflag.stack.fleet.footprint import pod_annotations
from greenflag.stack.fleet.sizing import GIB, Resources, pod_size, runner_part, workspace_mib
from greenflag.stack.fleet.topology import RunnerSetSpec
from greenflag.stack.manifests.context import Manifest, ManifestContext, gpu_resource, reset_marker
from greenflag.stack.manifests.placement import place_runners

GKE_DRIVER = "/home/kubernetes/bin/nvidia"
GKE_CACHE = "/var/lib/kubelet/greenflag"
"""GKE puts the kubelet's folder on the local SSDs, and unlike most of /var it allows execution."""
MPS_ON_NODE = {"gke": "/tmp/nvidia-mps", "nvidia": "/run/nvidia/mps"}
KEEP_FREE_PERCENT = ExistingPool.model_fields["keep_free_percent"].default

GRACE_SECONDS = 24 * 3600
"""A pod that is told to end finishes its job first. An idle one ends at once."""
LEAST_LIMITS = Resources(2000, 2 * GIB)
"""GitHub's runner and dockerd need this much in bursts, however small the pod."""
LOCKED_DOWN = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "runAsUser": paths.RUNNER_UID,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def resources(plan: ManifestContext, size: Resources) -> Manifest:
    limits = {"memory": f"{max(size.memory_mib, LEAST_LIMITS.memory_mib)}Mi"}
    # Throttling adds noise to timings, but an owner's quota or defaults call for a limit.
    if plan.host:
        limits["cpu"] = f"{max(size.millicpus, LEAST_LIMITS.millicpus)}m"
    requests = {"cpu": f"{size.millicpus}m", "memory": f"{size.memory_mib}Mi"}
    return {"requests": requests, "limits": limits}


class NodeCache(NamedTuple):
    """Where a runner keeps its caches on the node, and how much of that disk it leaves free."""

    folder: str
    keep_free_percent: int


def cache_of(plan: ManifestContext, runners: RunnerSetSpec) -> NodeCache:
    if not plan.host:
        return NodeCache(plan.cache_folder(GKE_CACHE), KEEP_FREE_PERCENT)
    existing = plan.settings.existing_pools
    if runners.pools:
        pool = existing[runners.pools[0]]
        return NodeCache(plan.cache_folder(pool.cache_path), pool.keep_free_percent)
    # Builders have no pool. Without a path of their own, validation makes the pools agree on one.
    path = plan.settings.builders.cache_path or plan.host.cache_path
    on_path = [existing[name] for name in plan.pools if existing[name].cache_path == path]
    percent = max((pool.keep_free_percent for pool in on_path), default=KEEP_FREE_PERCENT)
    return NodeCache(plan.cache_folder(path), percent)


def pod_template(plan: ManifestContext, runners: RunnerSetSpec) -> Manifest:
    pool = plan.pools[runners.pools[0]] if runners.pools else None
    existing = pool if isinstance(pool, ExistingPool) else None
    cache = cache_of(plan, runners)
    size = pod_size(plan.settings, runners, on_gke=not plan.host)
    runner_size = runner_part(size, runners)
    docker_size = size.less(runner_size)
    pod = Pod(
        name="",
        node="",
        cpus=docker_size.millicpus / 1000,
        memory_mib=docker_size.memory_mib,
        gpus=runners.gpus,
        gpu=pool.gpu if pool else "",
        sharing=pool.sharing.strategy if pool and pool.sharing else "",
        device_plugin="" if not pool else existing.device_plugin if existing else "gke",
        # The lease comes before the job is known, so each engine's builders have their own.
        store={"gpu": "gpu", "build": runners.name, "release": ""}[runners.role],
        keep_free_percent=cache.keep_free_percent,
    )

    volumes = _Volumes()
    shared = [
        volumes.mount("work", paths.WORK, emptyDir={}),
        volumes.mount("shared", paths.SHARED, emptyDir={"medium": "Memory"}),
    ]
    if pod.store:
        reset = {"name": reset_marker(plan.settings), "optional": True}
        shared += [
            volumes.on_node("cache", paths.CACHE, cache.folder, "DirectoryOrCreate"),
            volumes.mount("reset", paths.RESET.parent, configMap=reset),
        ]
    runner: Manifest = {
        "name": "runner",
        "image": plan.runner_image,
        "command": ["/opt/greenflag/bin/python", "-I", "-m", "greenflag.runtime.pod.runner"],
        "env": _env(pod),
        "resources": resources(plan, runner_size),
        "volumeMounts": list(shared),
    }
    runner["resources"]["requests"]["ephemeral-storage"] = f"{workspace_mib(size)}Mi"
    spec: Manifest = {
        **plan.pod_basics(),
        **place_runners(plan, runners),
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "containers": [runner],
    }

    if pod.store:
        runner["env"].append({"name": "DOCKER_HOST", "value": f"unix://{paths.SOCKET}"})
        spec["securityContext"] = {"supplementalGroups": [paths.DOCKER_GID]}
        spec["initContainers"] = [
            {
                "name": "dind",
                "image": plan.dind_image,
                # A native sidecar outlives the runner. With no probe, the two start side by side.
                "restartPolicy": "Always",
                "securityContext": {"privileged": True},
                "env": _env(pod),
                "resources": resources(plan, docker_size),
                "volumeMounts": [*shared, *_sidecar_mounts(pod, volumes)],
            }
        ]
    else:
        runner["securityContext"] = LOCKED_DOWN
    if pool:
        for kind in ("requests", "limits"):
            runner["resources"][kind][gpu_resource(pool)] = str(runners.gpus)
        if pod.device_plugin == "nvidia":
            runner["env"].append({"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"})
        if existing and existing.runtime_class:
            spec["runtimeClassName"] = existing.runtime_class
        if pod.shares_node_ipc:
            spec["hostIPC"] = True
    if runners.mode == "deployment":
        runner["volumeMounts"].append(_credential(plan, volumes))
    return {"metadata": _metadata(plan, runners), "spec": {**spec, "volumes": volumes.declared}}


class _Volumes:
    """Declares a volume by mounting it, so that the two lists cannot disagree."""

    def __init__(self) -> None:
        self.declared: list[Manifest] = []

    def mount(self, name: str, path: Path, **source: Manifest) -> Manifest:
        self.declared.append({"name": name, **source})
        return {"name": name, "mountPath": path.as_posix()}

    def on_node(self, name: str, path: Path, folder: str, kind: str = "Directory") -> Manifest:
        return self.mount(name, path, hostPath={"path": folder, "type": kind})


def _sidecar_mounts(pod: Pod, volumes: _Volumes) -> list[Manifest]:
    """dockerd resolves a container's mounts on its own side."""
    mounts = []
    if not pod.shares_node_ipc:
        # What `docker run --ipc=host` gets as its shared memory.
        mounts.append(volumes.mount("shm", Path("/dev/shm"), emptyDir={"medium": "Memory"}))
    if pod.device_plugin == "gke":
        mounts.append({**volumes.on_node("driver", paths.DRIVER, GKE_DRIVER), "readOnly": True})
    if pod.sharing == "mps":
        plugin = pod.device_plugin
        mounts.append(volumes.on_node("mps", paths.MPS[plugin], MPS_ON_NODE[plugin]))
    return mounts


def _credential(plan: ManifestContext, volumes: _Volumes) -> Manifest:
    """The broker's annotation reaches the runner as a file, with no token and no connection."""
    annotation = {"fieldPath": f"metadata.annotations['{labels.CREDENTIAL}']"}
    sources = [
        {
            "downwardAPI": {
                "items": [{"path": paths.SEALED_CREDENTIAL.name, "fieldRef": annotation}]
            }
        },
        {"secret": {"name": plan.seal_secret}},
    ]
    return volumes.mount("credential", paths.SEAL_KEY.parent, projected={"sources": sources})


def _env(pod: Pod) -> list[Manifest]:
    live = {"name": "metadata.name", "node": "spec.nodeName"}
    return [
        {"name": variable(field), "valueFrom": {"fieldRef": {"fieldPath": live[field]}}}
        if field in live
        else {"name": variable(field), "value": str(value)}
        for field, value in pod._asdict().items()
        if value != "" or field in live
    ]


def _metadata(plan: ManifestContext, runners: RunnerSetSpec) -> Manifest:
    runs_on = {labels.RUNS_ON: runners.label}
    rental = pod_annotations(plan.settings, runners.name) if runners.role == "gpu" else {}
    return {
        "labels": {
            **plan.stack_label,
            **runs_on,
            labels.ROLE: runners.role,
            labels.MODE: runners.mode,
        },
        "annotations": {
            **runs_on,
            **rental,
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        },
    }
