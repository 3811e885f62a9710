"""Pushes each commit through each pipeline in turn, and times it."""

import json
import os
import sys
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

import psutil

from bench.pipeline import stock
from bench.pipeline.engine import add_engine
from lab import settings
from lab.fork import Fork
from lab.github.runs import Run
from lab.harness import Lab, start_lab
from lab.process import LabError, wait_for

GREENFLAG, TUNED, PLAIN = "greenflag", "registry cache", "plain"
COLD, PYTHON, KERNEL = "cold", "Python change", "kernel change"
LARGE, SMALL = 2_200_000_000, 220_000_000
ENGINES = {"first": LARGE, "second": LARGE, "small": SMALL}
CHANGES = (COLD, PYTHON, KERNEL, PYTHON)
EXTRA_ROUNDS = 3
"""More warm pushes through greenflag, since the two image sizes differ by little."""


@dataclass(frozen=True)
class Push:
    """The times of one push, in seconds. All but `checks` leave out the time spent in checks."""

    pipeline: str
    change: str
    image_bytes: int
    overhead: float
    build_job: float
    gpu_held: float
    release_job: float
    checks: float


def pushes() -> list[dict[str, Any]]:
    with start_lab() as lab:
        bench = Bench(lab)
        for change in CHANGES:
            for name, size in ENGINES.items():
                # The plain pipeline keeps nothing, so each of its pushes is a cold one.
                others = (TUNED, PLAIN) if change == COLD else (TUNED,)
                pipelines = (GREENFLAG, *others) if size == LARGE else (GREENFLAG,)
                # Whichever goes first finds the machine's own caches colder.
                bench.commit(name, change, pipelines[::-1] if name == "second" else pipelines)
        for name in [*ENGINES] * EXTRA_ROUNDS:
            bench.commit(name, PYTHON, (GREENFLAG,))
    return [asdict(push) for push in bench.pushes]


def median_seconds(
    pushes: list[dict[str, Any]], field: str, pipeline: str, *changes: str, size: int = LARGE
) -> float:
    wanted = {(pipeline, change, size) for change in changes}
    chosen = (p for p in pushes if (p["pipeline"], p["change"], p["image_bytes"]) in wanted)
    return float(median(push[field] for push in chosen))


class Bench:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.pushes = lab, list[Push]()
        cluster = lab.add_cluster("bench", {"cpu-node": None, "gpu-node": "gke"})
        self.api = api = cluster.api
        self.engines = {name: add_engine(lab, name, size) for name, size in ENGINES.items()}
        config = settings.stack_config(
            lab,
            pools={"b200": settings.pool(cluster, "gpu-node")},
            runners={"gpu": {"pool": "b200"}},
            engines={name: engine for name, (_, engine) in self.engines.items()},
        )
        fresh = stock.FreshDisks(api.url, api.certificate, api.token)
        for name, context in (("ours", api), ("stock", fresh)):
            lab.up(lab.add_stack(name, {"bench": context}), config)
        # The GPU node pulls the runner and sidecar images once, before anything is timed.
        lab.start_job(self.engines["small"][0], "gf-stock-gpu", "true").wait()

    def commit(self, name: str, change: str, pipelines: tuple[str, ...]) -> None:
        fork, engine = self.engines[name]
        (Fork.edit_kernel if change == KERNEL else Fork.edit_python)(fork)
        own_workflow, like = (self.lab.workflow(fork, stack) for stack in ("ours", "stock"))
        for pipeline in pipelines:
            self._wait_for_quiet()
            stock_workflow = stock.workflow(self.lab, like, engine, tuned=pipeline == TUNED)
            run = self.lab.push(
                fork, own_workflow if pipeline == GREENFLAG else stock_workflow
            ).wait(1800)
            if run.conclusion != "success":
                raise LabError(f"The push failed.\n{run}")
            self.pushes.append(push := _timed(run, pipeline, change, ENGINES[name]))
            print(
                f"{name}, {change}, {pipeline}: {push.overhead:.1f} s", file=sys.stderr, flush=True
            )

    def _wait_for_quiet(self) -> None:
        """Waits until the last push's pods are replaced and the node has deleted their files."""

        def are_settled() -> bool:
            used = {job.pod for run in self.lab.actions.runs for job in run.jobs.values()}
            online = all(runner.send for runner in list(self.lab.actions.runners.values()))
            return online and not used & {pod["metadata"]["name"] for pod in self.api.pods()}

        def is_idle() -> bool:
            os.sync()
            times = psutil.cpu_times_percent(1)
            return bool(times.idle > 60 and times.iowait < 5)

        wait_for("fresh runners", are_settled)
        wait_for("a quiet machine", is_idle)


def _timed(run: Run, pipeline: str, change: str, image_bytes: int) -> Push:
    build, check, release = (run.jobs[key] for key in ("build", "check-tiny", "release"))
    if pipeline == GREENFLAG:
        checks = json.loads(check.outputs["result"])["timings"]["phases"]["checks"]
    else:
        start, end = json.loads(check.outputs["checked"])
        checks = end - start
    return Push(
        pipeline,
        change,
        image_bytes,
        overhead=release.completed_at - run.created_at - checks,
        build_job=build.completed_at - build.queued_at,
        gpu_held=check.completed_at - check.queued_at - checks,
        release_job=release.completed_at - release.queued_at,
        checks=checks,
    )
