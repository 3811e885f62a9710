"""A fake actions-runner-controller: starts a pod for each job, from a Helm release's template."""

import base64
import copy
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from lab.github.actions import Actions, Runner
from lab.kubernetes import Api, ApiError, Object, reference

TICK_SECONDS = 0.1
SET_LABEL = "actions.github.com/scale-set-name"
APP_KEYS = {"github_app_id", "github_app_installation_id", "github_app_private_key"}


@dataclass
class ScaleSet:
    """One installed Helm release of the runner scale set chart."""

    api: Api
    namespace: str
    values: Object
    group: int
    runners: dict[str, tuple[Runner, Object]] = field(default_factory=dict)
    """Each pod's registration and the template that it was made from, by pod name."""


class Controller:
    """Scales each installed set to its queued jobs, plus its idle runners."""

    def __init__(self, actions: Actions, app_key: str) -> None:
        self.actions, self.app_key = actions, app_key
        self.sets: dict[tuple[str, str], ScaleSet] = {}
        """The installed sets, by API server and label."""

    def install(self, api: Api, namespace: str, values: Object) -> None:
        secret = api.get(reference("v1", "Secret", values["githubConfigSecret"], namespace))
        key = base64.b64decode(secret["data"].get("github_app_private_key", "")).decode()
        groups = {name: number for number, (name, _) in self.actions.groups.items()}
        if set(secret["data"]) != APP_KEYS or key != self.app_key:
            raise ApiError(f"{values['githubConfigSecret']} does not hold the App's login", 401)
        scale_set = ScaleSet(api, namespace, values, groups[values["runnerGroup"]])
        self.sets.setdefault((api.url, values["runnerScaleSetName"]), scale_set).values = values

    def uninstall(self, api: Api, values: Object) -> None:
        scale_set = self.sets[api.url, values["runnerScaleSetName"]]
        scale_set.values = {**values, "minRunners": 0, "maxRunners": 0}

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()

        def loop() -> None:
            while not stop.wait(TICK_SECONDS):
                for scale_set in list(self.sets.values()):
                    with suppress(ApiError):  # Its cluster may be down.
                        self._reconcile(scale_set)

        thread = threading.Thread(target=loop)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _reconcile(self, scale_set: ScaleSet) -> None:
        values, label = scale_set.values, scale_set.values["runnerScaleSetName"]
        pods = scale_set.api.pods(labels={SET_LABEL: label}) if scale_set.runners else []
        pods_by_name = {pod["metadata"]["name"]: pod for pod in pods}
        with self.actions.lock:
            queued = sum(job.label == label for job in self.actions.queue)
            idle = queued + values.get("minRunners", 0)
            # Online runners come first, so that scaling down removes one that is still starting.
            entries = sorted(scale_set.runners.items(), key=lambda entry: not entry[1][0].send)
            ending = []
            for name, (runner, template) in entries:
                pod = pods_by_name.get(name)
                if not pod or pod["status"]["phase"] in ("Succeeded", "Failed"):
                    ending.append(name)
                elif runner.job or (runner.pod and not runner.send):
                    continue
                elif idle > 0 and template == values["template"]:
                    idle -= 1
                else:
                    ending.append(name)
            ended = [name for name in ending if self.actions.remove(scale_set.runners[name][0])]
        for name in ended:
            if name in pods_by_name:
                scale_set.api.delete(pods_by_name[name])
            del scale_set.runners[name]
        for _ in range(min(idle, values["maxRunners"] - len(scale_set.runners))):
            self._start_pod(scale_set, label)

    def _start_pod(self, scale_set: ScaleSet, label: str) -> None:
        name, template = f"{label}-runner-{secrets.token_hex(3)}", scale_set.values["template"]
        runner, config = self.actions.register(name, scale_set.group, [label])
        scale_set.runners[name] = (runner, template)
        pod = {"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(template)}
        metadata = pod.setdefault("metadata", {})
        metadata |= {"name": name, "namespace": scale_set.namespace}
        metadata.setdefault("labels", {})[SET_LABEL] = label
        pod["spec"].setdefault("restartPolicy", "Never")
        (container,) = (each for each in pod["spec"]["containers"] if each["name"] == "runner")
        container.setdefault("env", []).append(
            {"name": "ACTIONS_RUNNER_INPUT_JITCONFIG", "value": config}
        )
        scale_set.api.apply(pod)
