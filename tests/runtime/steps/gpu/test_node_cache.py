"""Weights and kernel caches on a node, and the steps' ways of waiting."""

import asyncio
import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from tenacity import wait_none

from greenflag.clients import hub as hub_service
from greenflag.clients.docker import Docker
from greenflag.clients.registry import Image
from greenflag.errors import Inconclusive, RunnerFault, UserError
from greenflag.runtime.steps.gpu import node_cache
from greenflag.runtime.steps.gpu.child_process import run_in_child
from greenflag.runtime.steps.gpu.interrupts import interruptible
from lab.hub import FILES, Hub
from tests.support.releases import make_job, make_plan


@pytest.fixture
def hub():
    with (started := Hub()).serving():
        yield started


@pytest.fixture
def job(tmp_path, hub):
    return make_job(tmp_path, make_plan(), XDG_CACHE_HOME=str(tmp_path), HF_ENDPOINT=hub.url)


def fetch(job, commit):
    with node_cache.weights(job, "acme/tiny", commit) as folder:
        return {name: (folder / name).read_bytes() for name in FILES}


def test_concurrent_jobs_fetch_a_model_once_and_later_ones_need_no_hub(job, hub):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fetch, [job] * 4, [hub.commit] * 4)) == [FILES] * 4
    assert sum(each.startswith("GET /acme") for each in hub.requests) == len(FILES)

    hub.requests.clear()
    assert fetch(job, hub_service.Hub(job.env).resolve("acme/tiny", hub.commit)) == FILES
    assert hub.requests == []


def test_a_fetch_that_was_cut_short_is_never_served(job, hub, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(node_cache, "run_in_child", lambda work, _: work())
        patch.setattr("huggingface_hub.HfApi.snapshot_download", lambda *_, **__: "half a folder")
        with pytest.raises(RunnerFault, match=r"did not deliver config\.json"):
            fetch(job, hub.commit)
    assert fetch(job, hub.commit) == FILES


class StalledHub(Hub):
    """Lets the deadline pass while it holds back the files."""

    stalled_at = None

    async def _file(self, request):
        if request.method == "GET" and not self.stalled_at:
            self.stalled_at = time.monotonic()
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            await asyncio.sleep(4)
        return await super()._file(request)


def test_a_deadline_does_not_wait_for_files_that_are_downloading(tmp_path):
    with (hub := StalledHub()).serving():
        job = make_job(tmp_path, make_plan(), XDG_CACHE_HOME=str(tmp_path), HF_ENDPOINT=hub.url)
        with pytest.raises(Inconclusive), interruptible(2):
            fetch(job, hub.commit)
        assert time.monotonic() - hub.stalled_at < 3
        assert not multiprocessing.active_children()
    assert not list(tmp_path.rglob("complete"))


def test_a_download_that_is_killed_is_the_runners_fault():
    with pytest.raises(RunnerFault, match="no result"):
        run_in_child(partial(os._exit, 137), "The download")


def test_a_wrong_model_is_the_settings_fault_and_an_outage_the_runners(job, hub):
    resolve = hub_service.Hub(job.env).resolve
    hub.fail(429, times=1)
    assert resolve("acme/tiny", None) == hub.commit
    with pytest.raises(UserError, match="404 for acme/tiny at refs/pr/1"):
        resolve("acme/tiny", "refs/pr/1")
    hub.token = "private"
    with pytest.raises(UserError, match="greenflag:hubToken"):
        fetch(job, hub.commit)
    hub.fail(503)
    with pytest.raises(RunnerFault, match="503"):
        resolve("acme/tiny", None)


def test_kernels_gpu_driver_and_the_release_branch_each_get_a_kernel_cache_of_their_own(tmp_path):
    def folder(branch="topic", kernels="k1", gpu="B200", driver="580"):
        job = make_job(tmp_path, make_plan(), branch, XDG_CACHE_HOME=str(tmp_path))
        with node_cache.kernel_cache(job, kernels, gpu, driver) as found:
            return found

    assert folder() == folder("other-topic")
    others = [folder("main"), folder(kernels="k2"), folder(gpu="L4"), folder(driver="590")]
    assert len({folder(), *others}) == 5


def test_a_pull_is_tried_three_times_and_a_damaged_store_is_reported(tmp_path, monkeypatch):
    (docker := tmp_path / "docker").write_text(
        '#!/bin/sh\necho "$@" >> "$0.calls"\necho "snapshot abc does not exist" >&2\nexit 1\n'
    )
    docker.chmod(0o755)
    reports = []
    monkeypatch.setattr(node_cache, "wait_exponential", wait_none)
    monkeypatch.setattr(node_cache.environment, "report_damaged_store", lambda: reports.append(1))
    with pytest.raises(RunnerFault, match="docker pull failed: snapshot abc"):
        node_cache.pull(Docker({"PATH": str(tmp_path)}), Image("r/x", "sha256:1"))
    assert (tmp_path / "docker.calls").read_text() == "pull --quiet r/x@sha256:1\n" * 3
    assert reports == [1]


def fake_docker(folder, script):
    (docker := folder / "docker").write_text(f'#!/bin/sh\necho $$ >> "$0.calls"\n{script}\n')
    docker.chmod(0o755)
    return Docker({"PATH": f"{folder}:{os.environ['PATH']}"})


def test_an_untrusted_certificate_is_not_tried_again(tmp_path):
    docker = fake_docker(tmp_path, "echo 'x509: unknown authority' >&2; exit 1")
    with pytest.raises(RunnerFault, match="x509"), node_cache.pulling(docker, Image("r/x", "a")):
        pass
    assert len((tmp_path / "docker.calls").read_text().split()) == 1


def failed_download():
    time.sleep(0.5)
    raise UserError("no such model")


@pytest.mark.parametrize(
    ("meanwhile", "minutes", "error"),
    [(failed_download, 1, UserError), (lambda: None, 0.01, Inconclusive)],
    ids=["failed-download", "deadline"],
)
def test_a_check_that_ends_early_does_not_wait_for_the_pull(tmp_path, meanwhile, minutes, error):
    docker, started = fake_docker(tmp_path, "exec sleep 50"), time.monotonic()
    with (
        pytest.raises(error),
        interruptible(minutes),
        node_cache.pulling(docker, Image("r/x", "a")),
    ):
        meanwhile()
    assert time.monotonic() - started < 20
    (pid,) = (tmp_path / "docker.calls").read_text().split()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


def test_a_check_that_runs_out_of_time_is_inconclusive_and_so_not_rerun():
    with pytest.raises(Inconclusive, match="timeoutMinutes"), interruptible(0.001):
        time.sleep(60)
