"""`make lab`: a push becomes a verified tag, through a scale set and then through a Deployment."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from greenflag.errors import Refused
from lab import settings
from lab.github.runs import Run
from lab.process import LabError, wait_for
from lab.rig import start_lab

MODES = ("scale-set", "deployment")
ENGINE = "tinyserve"

console = Console(highlight=False, markup=False, soft_wrap=True)


def main() -> None:
    console.print("Preparing images. The first time, this takes a few minutes.")
    with start_lab() as lab:
        with stage("Start a cluster with 8 simulated GPUs"):
            cluster = lab.add_cluster("lab", {"cpu-node": None, "gpu-node": "gke"})
        fork, stack = lab.add_fork(ENGINE), lab.add_stack("lab", {"lab": cluster.api})
        for mode in MODES:
            config = settings.stack_config(
                lab,
                pools={"b200": settings.pool(cluster, "gpu-node")},
                runners={mode: {"pool": "b200", "mode": mode}},
                engines={ENGINE: settings.engine(lab, ENGINE, settings.check(mode, name="tiny"))},
            )
            with stage(f"pulumi up, with mode: {mode}"):
                lab.up(stack, config)
            fork.edit_python(f"Try {mode} mode")
            console.print("git push", style="bold")
            follow(run := lab.push(fork))
            tag = run.jobs["release"].outputs["tag"]
            console.print(f"Released {tag}: {lab.releases(stack, ENGINE)[tag]}", style="green")
        console.print("\nThe last announcement:", style="bold")
        console.print(lab.chat.messages[-1]["text"])
    console.print("\nThe GPUs were simulated: this shows the pipeline, and nothing about a B200.")


@contextmanager
def stage(title: str) -> Iterator[None]:
    started = time.monotonic()
    console.print(f"{title} ...", style="bold", end=" ")
    yield
    console.print(f"{time.monotonic() - started:.0f} s")


def follow(run: Run) -> None:
    """The jobs of this workflow run one after another."""
    for job in run.jobs.values():
        wait_for(f"{job.name} to start", lambda job=job: job.pod or job.conclusion)  # type: ignore[misc]
        if job.pod:
            with stage(f"  {job.name}, in pod {job.pod}"):
                job.wait()
    if run.wait().conclusion != "success":
        raise LabError(f"The run failed.\n{run}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (LabError, Refused) as error:
        sys.exit(f"\nerror: {error}")
    except KeyboardInterrupt:
        console.print("\nInterrupted. The lab is gone.")
        sys.exit(130)
