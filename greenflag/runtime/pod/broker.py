"""The broker gives each pod of a Deployment one credential, and deletes the pod after its job.

It alone holds the App key. It keeps its state on the pods, so a restart loses nothing.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.fernet import Fernet

from greenflag.clients.github import GitHub, GitHubError
from greenflag.clients.kubernetes import Collection
from greenflag.contract import labels
from greenflag.errors import RunnerFault

WATCH_SECONDS = 30
MAX_PAUSE_SECONDS = 60
SWEEP_SECONDS = 300
TOKEN_SECONDS = 1800
GONE, NAME_TAKEN, BUSY = 404, 409, 422

log = logging.getLogger(__name__)


class BrokerConfig(NamedTuple):
    owner: str
    app_id: int
    installation_id: int
    group_id: int
    selector: str
    tag: str
    """Ends the names of this broker's runners, and of nobody else's."""
    app_key: Path
    seal_key: Path
    api_url: str


class Broker:
    def __init__(self, config: BrokerConfig, pods: Collection) -> None:
        self.config = config
        self.pods = pods
        self._runners = f"/orgs/{config.owner}/actions/runners"
        self._client: GitHub | None = None
        self._client_until = 0.0
        self._registered: set[str] = set()
        self._next_sweep = 0.0
        self._failed = False

    def run(self) -> None:
        pause = 0
        while True:
            self._failed = False
            with self._logged():
                listing = self.pods.list(self.config.selector)
                self.reconcile(listing["items"])
                if not self._failed:
                    self.pods.await_change(self.config.selector, listing, WATCH_SECONDS)
            # A lasting refusal must not use up the App's rate limit.
            pause = min(2 * pause + 1, MAX_PAUSE_SECONDS) if self._failed else 0
            time.sleep(pause)

    def reconcile(self, pods: list[Any]) -> None:
        """One pod's failure does not hold up the others."""
        wanted = set()
        for pod in pods:
            metadata = pod["metadata"]
            if "deletionTimestamp" in metadata:
                continue
            with self._logged():
                if _is_used(pod):
                    self.pods.delete(metadata["name"])
                    log.info("Deleted %s, which has served its turn", metadata["name"])
                elif runner_id := metadata["annotations"].get(labels.RUNNER_ID):
                    wanted.add(runner_id)
                elif "running" in _runner_status(pod).get("state", {}):
                    # Not sooner: a pod may wait hours for a GPU, and a credential expires.
                    wanted.add(self._admit(metadata))
        # GitHub then sends no job to a pod that is ending, and keeps a runner that has one.
        leaving, self._registered = self._registered - wanted, wanted
        for runner_id in leaving:
            with self._logged():
                self._deregister(runner_id)
        if time.monotonic() >= self._next_sweep:
            with self._logged():
                self.sweep(pods)

    def sweep(self, pods: list[Any]) -> None:
        """Removes the registrations of pods that went while the broker or GitHub was away."""
        self._next_sweep = time.monotonic() + SWEEP_SECONDS
        alive = {self._runner_name(pod["metadata"]) for pod in pods}
        for runner in list(self._github().pages(self._runners, "runners")):
            if runner["name"].endswith(f"-{self.config.tag}") and runner["name"] not in alive:
                self._deregister(runner["id"])

    def _admit(self, metadata: Any) -> str:
        name = self._runner_name(metadata)
        request = {
            "name": name,
            "runner_group_id": self.config.group_id,
            "labels": [metadata["annotations"][labels.RUNS_ON]],
        }
        route = f"{self._runners}/generate-jitconfig"
        try:
            reply = self._github().request("POST", route, json=request).json()
        except GitHubError as error:
            if error.status != NAME_TAKEN:
                raise
            # An earlier credential for this pod was lost on its way.
            for runner in list(self._github().pages(self._runners, "runners", name=name)):
                if runner["name"] == name:
                    self._deregister(runner["id"])
            reply = self._github().request("POST", route, json=request).json()
        runner_id = str(reply["runner"]["id"])
        self._registered.add(runner_id)
        seal = Fernet(self.config.seal_key.read_text())
        sealed = seal.encrypt(reply["encoded_jit_config"].encode()).decode()
        annotations = {labels.RUNNER_ID: runner_id, labels.CREDENTIAL: sealed}
        self.pods.patch(metadata["name"], {"metadata": {"annotations": annotations}})
        log.info("Registered %s", name)
        return runner_id

    def _deregister(self, runner_id: int | str) -> None:
        try:
            self._github().request("DELETE", f"{self._runners}/{runner_id}")
        except GitHubError as error:
            if error.status not in (GONE, BUSY):
                raise

    def _runner_name(self, metadata: Any) -> str:
        # GitHub allows 64 characters, and the end of a pod's name is what sets it apart.
        return f"{metadata['name']}-{self.config.tag}"[-64:]

    def _github(self) -> GitHub:
        if self._client is None or time.monotonic() >= self._client_until:
            config = self.config
            app = GitHub.as_app(config.app_id, config.app_key.read_text(), config.api_url)
            self._client = app.as_installation(config.installation_id)
            self._client_until = time.monotonic() + TOKEN_SECONDS
        return self._client

    @contextmanager
    def _logged(self) -> Iterator[None]:
        try:
            yield
        except RunnerFault as error:
            log.error("%s", error)
            self._failed = True
            if isinstance(error, GitHubError) and error.status == 401:
                self._client = None


def _runner_status(pod: Any) -> Any:
    statuses = pod["status"].get("containerStatuses", [])
    return next((status for status in statuses if status["name"] == "runner"), {})


def _is_used(pod: Any) -> bool:
    """Also true of an evicted pod, which Kubernetes would leave lying about."""
    status = _runner_status(pod)
    ended = status.get("restartCount", 0) > 0 or "terminated" in status.get("state", {})
    return ended or pod["status"].get("phase") in ("Failed", "Succeeded")
