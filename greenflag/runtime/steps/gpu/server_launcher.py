"""Runs images on this job's GPUs, one at a time, and says whose fault a failure is."""

import shutil
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from greenflag.clients.registry import Image
from greenflag.contract.plan import KERNELS_LABEL
from greenflag.errors import Inconclusive, RunnerFault, UserError
from greenflag.runtime.pod.gpu_probe import GpuReport, probe
from greenflag.runtime.releases.baseline import WAY_OUT
from greenflag.runtime.steps.content import content_hash_of, label
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import RegistryAccess
from greenflag.runtime.steps.gpu import node_cache
from greenflag.runtime.steps.gpu.container import Container, running
from greenflag.runtime.steps.gpu.launch import PORT, Launch
from greenflag.runtime.steps.timings import Timings

FULL_DISK_BYTES = 1 << 28


@dataclass(frozen=True)
class ServerLauncher:
    job: JobContext
    access: RegistryAccess
    launch: Launch
    gpus: GpuReport
    weights: Path | None
    timings: Timings
    pulled: set[Image] = field(default_factory=set)

    @contextmanager
    def serve(self, image: Image) -> Iterator[str]:
        """Yields the root URL of the image's server."""
        settings = self.launch.check.settings
        with ExitStack() as stack:
            with self.timings.phase("start"):
                container = stack.enter_context(self._run(image))
                url = container.wait_healthy(PORT, settings.start_minutes)
            try:
                yield url
            except UserError as error:
                # A dying server drops its connections a moment before it exits.
                if wait([container.client], timeout=1).done:
                    raise UserError(f"{error}\nThe server {container.ending()}.") from error
                raise

    @contextmanager
    def serve_release(self, image: Image) -> Iterator[str]:
        """The same, for a baseline or reference, which is fetched only if it has to run."""
        try:
            if image not in self.pulled:
                if self.access.registry.digest(image) is None:
                    raise UserError(f"{image} is no longer in the registry.")
                with self.timings.phase("pull"):
                    node_cache.pull(self.access.docker, image)
                self.pulled.add(image)
            with self.serve(image) as url:
                yield url
        except UserError as error:
            raise Inconclusive(f"{error}\n{WAY_OUT}") from error

    def run_command(self, image: Image) -> None:
        """The fork's own tests. Raises UserError unless they pass."""
        minutes = self.launch.check.settings.command_minutes
        with self._run(image, echo=True) as container:
            if not wait([container.client], timeout=minutes * 60).done:
                raise UserError(f"The command took over {minutes:g} minutes (`commandMinutes`).")
            if container.client.result().code:
                raise UserError(f"The command {container.ending()}.")

    @contextmanager
    def _run(self, image: Image, echo: bool = False) -> Iterator[Container]:
        config = self.access.registry.config(image)
        kernels = label(config, KERNELS_LABEL) or content_hash_of(config)
        with node_cache.kernel_cache(self.job, kernels, self.gpus.model, self.gpus.driver) as jit:
            arguments = self.launch.arguments(str(image), self.weights, jit, self.gpus)
            env = {**self.access.docker.env, **self.launch.secret_env}
            docker = replace(self.access.docker, env=env, redact=self.launch.redactor)
            with running(docker, arguments, self.launch.serve.health, echo) as container:
                try:
                    yield container
                    return
                except UserError as error:
                    cause = f"{error}\nThe end of its log:\n{container.log()}"
            self._require_sound_runner(jit)
        raise UserError(f"{cause}\nTo reproduce:\n{self.launch.by_hand(str(image))}")

    def _require_sound_runner(self, cache: Path) -> None:
        """An image is blamed only if what it ran on is still in order."""
        if shutil.disk_usage(cache).free < FULL_DISK_BYTES:
            raise RunnerFault(f"The cache disk of node {self.gpus.node} is full.")
        probe()
