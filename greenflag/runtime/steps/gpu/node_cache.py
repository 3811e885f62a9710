"""Fetches and caches on the node what a check needs: images, weights, data sets and JIT kernels."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from threading import Event

from filelock import FileLock
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from greenflag.clients.docker import DAMAGED_STORE, Docker, DockerError
from greenflag.clients.hub import Hub
from greenflag.clients.registry import Image
from greenflag.contract import environment
from greenflag.data import fingerprint
from greenflag.names import fit, slug
from greenflag.runtime.pod import cache
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.gpu.child_process import run_in_child

PULL_ATTEMPTS = 3
PULL_SECONDS = 30 * 60


def cache_root(job: JobContext) -> Path:
    """Returns the node's cache folder in a runner pod, and the user's elsewhere."""
    if environment.this_pod(job.env):
        return environment.CACHE
    return cache.user_cache(job.env)


@contextmanager
def pulling(docker: Docker, image: Image) -> Iterator[None]:
    """Pulls the image while the block runs, and waits for it afterwards.

    An error or a deadline ends the pull at once, since the job holds GPUs while it waits.
    """
    cancel = Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            pulled = pool.submit(pull, docker, image, cancel)
            yield
            pulled.result()
        finally:
            cancel.set()


def pull(docker: Docker, image: Image, cancel: Event | None = None) -> None:
    """Pulls an image, with retries. It reports a damaged image store, so that it is rebuilt."""
    cancel = cancel or Event()

    def is_worth_retrying(error: BaseException) -> bool:
        # A retry cannot fix an untrusted certificate.
        return isinstance(error, DockerError) and "x509:" not in str(error) and not cancel.is_set()

    print(f"Pulling {image}", flush=True)
    try:
        Retrying(
            retry=retry_if_exception(is_worth_retrying),
            stop=stop_after_attempt(PULL_ATTEMPTS),
            wait=wait_exponential(),
            reraise=True,
        )(docker.run, "pull", "--quiet", str(image), timeout=PULL_SECONDS, cancel=cancel)
    except DockerError as error:
        if re.search(DAMAGED_STORE, str(error)):
            environment.report_damaged_store()
        raise


@contextmanager
def weights(job: JobContext, model: str | None, commit: str | None) -> Iterator[Path | None]:
    """Yields the folder of a model's files. One job on a node fetches them while others wait."""
    if not (model and commit):
        yield None
        return
    with cache.hold(cache_root(job), "weights", f"{fit(slug(model), 80)}-{commit}") as entry:
        with FileLock(entry / "fetching"):
            if not (entry / "complete").exists():
                print(f"Fetching {model} at {commit}", flush=True)
                # In this process, an interrupted client would first finish its open files.
                download = partial(Hub(job.env).download, model, commit, entry / "files")
                run_in_child(download, f"The download of {model}")
                (entry / "complete").touch()
        yield entry / "files"


@contextmanager
def kernel_cache(job: JobContext, kernels: str, gpu: str, driver: str) -> Iterator[Path]:
    """Yields a folder for JIT kernels. `kernels` is a hash of the image's kernel sources."""
    scope = "release" if job.on_release_branch else "branches"
    key = f"{job.plan.engine}-{scope}-{fingerprint(job.plan.stack, kernels, gpu, driver)}"
    with cache.hold(cache_root(job), "jit", key) as entry:
        folder = entry / "kernels"
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)  # The image may run as any user.
        yield folder


def datasets(job: JobContext) -> AbstractContextManager[Path]:
    """Yields the folder in which the checks cache their data sets."""
    return cache.hold(cache_root(job), "weights", "datasets")
