"""dockerd on a leased store."""

import os
import subprocess
from pathlib import Path

from greenflag.pod.environment import DOCKER_GID, SOCKET, Pod
from greenflag.pod.sidecar.store import Store
from greenflag.pod.waiting import wait

ROUTES = Path("/proc/net/route")
INTERFACES = Path("/sys/class/net")
SAFE_MTU = 1280
START_SECONDS = 120
STOP_SECONDS = 10


class DaemonError(Exception):
    pass


def pod_mtu() -> int:
    """Docker's bridges assume 1500, and downloads hang on a smaller link such as GKE's 1460."""
    routes = [line.split() for line in ROUTES.read_text().splitlines()[1:]]
    default = [interface for interface, destination, *_ in routes if int(destination, 16) == 0]
    return int((INTERFACES / default[0] / "mtu").read_text()) if default else SAFE_MTU


def docker(*words: str, timeout: float = START_SECONDS) -> str:
    command = ["docker", f"--host=unix://{SOCKET}", *words]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise DaemonError(str(error)) from error
    if done.returncode:
        raise DaemonError(f"docker {words[0]} failed: {done.stderr.strip()}")
    return done.stdout


class Daemon:
    def __init__(self, store: Store, pod: Pod) -> None:
        self.store = store
        mtu = pod_mtu()
        SOCKET.unlink(missing_ok=True)
        self.process = subprocess.Popen(
            [
                "dockerd",
                f"--data-root={store.data}",
                f"--host=unix://{SOCKET}",
                # Docker actions and job containers mount this path, and dockerd resolves it here.
                "--host=unix:///var/run/docker.sock",
                f"--group={DOCKER_GID}",
                f"--mtu={mtu}",
                f"--default-network-opt=bridge=com.docker.network.driver.mtu={mtu}",
                f"--default-shm-size={max(pod.memory_mib // 2, 64)}m",
            ],
            # dockerd and containerd then keep the store leased for as long as either could write.
            pass_fds=[store.lock],
        )

    def await_ready(self) -> None:
        """Returns once dockerd answers, with no container of an earlier job left."""
        wait(lambda: SOCKET.exists() or self.process.poll() is not None, START_SECONDS)
        # dockerd listens at once, and answers when it has loaded the store.
        docker("version")
        self.remove_containers()

    def remove_containers(self) -> None:
        if self.store.containers and (found := docker("ps", "--all", "--quiet").split()):
            docker("rm", "--force", "--volumes", *found)

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        os.utime(self.store.lock)
