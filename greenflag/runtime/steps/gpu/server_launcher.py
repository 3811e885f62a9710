"""Runs images on this job's GPUs, one at a time, and attributes failures to image or runner."""

import shutil
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from greenflag.clients.registry import Image
from greenflag.contract.images import KERNELS_LABEL
from greenflag.errors import CheckFailed, Inconclusive, RunnerFault, UserError
from greenflag.runtime.pod.gpu_probe import GpuReport, probe
from greenflag.runtime.releases.baseline import NO_BASELINE_HINT
from greenflag.runtime.releases.docker_run import job_arguments, shell_command
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import RegistryAccess
from greenflag.runtime.steps.gpu import node_cache
from greenflag.runtime.steps.gpu.container import Container, running
from greenflag.runtime.steps.gpu.launch import PORT, Launch
from greenflag.runtime.steps.image_config import read_config
from greenflag.runtime.steps.step_result import Timings

FULL_DISK_BYTES = 1 << 28


@dataclass(frozen=True)
class ServerLauncher:
    """Starts any image with one check's ServerSpec, so that candidate and controls run alike."""

    job: JobContext
    access: RegistryAccess
    launch: Launch
    gpus: GpuReport
    weights: Path | None
    timings: Timings
    pulled: set[Image] = field(default_factory=set)

    @contextmanager
    def start(self, image: Image) -> Iterator[str]:
        """Starts the image's server, and yields its root URL once it is healthy."""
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
                    raise UserError(f"{error}\nThe server {container.describe_exit()}.") from error
                raise

    @contextmanager
    def start_control(self, image: Image) -> Iterator[str]:
        """Pulls and starts a baseline or reference. Its failure makes the check inconclusive."""
        try:
            if image not in self.pulled:
                if self.access.registry.digest(image) is None:
                    raise UserError(f"{image} is no longer in the registry.")
                with self.timings.phase("pull"):
                    node_cache.pull(self.access.docker, image)
                self.pulled.add(image)
            with self.start(image) as url:
                yield url
        except UserError as error:
            raise Inconclusive(f"{error}\n{NO_BASELINE_HINT}") from error

    def run_command(self, image: Image) -> None:
        """Runs the check's test command in the image. Raises CheckFailed unless it passes."""
        minutes = self.launch.check.settings.command_minutes
        with self._run(image, echo=True) as container:
            if not wait([container.client], timeout=minutes * 60).done:
                raise CheckFailed(f"The command took over {minutes:g} minutes (`commandMinutes`).")
            if container.client.result().code:
                raise CheckFailed(f"The command {container.describe_exit()}.")

    @contextmanager
    def _run(self, image: Image, *, echo: bool = False) -> Iterator[Container]:
        config = read_config(self.access.registry, image)
        kernels = config.label(KERNELS_LABEL) or config.content_hash
        spec = self.launch.spec
        with node_cache.kernel_cache(self.job, kernels, self.gpus.model, self.gpus.driver) as cache:
            arguments = job_arguments(
                spec,
                str(image),
                weights=self.weights,
                kernel_cache=cache,
                has_gpus=bool(self.gpus.devices),
                has_real_gpus=self.gpus.real,
            )
            env = {**self.access.docker.env, **self.launch.secret_env}
            docker = replace(self.access.docker, env=env, redact=self.launch.redactor)
            with running(docker, arguments, spec.health_route, echo=echo) as container:
                try:
                    yield container
                    return
                except UserError as error:
                    cause = f"{error}\nThe end of its log:\n{container.log()}"
            self._require_healthy_runner(cache)
        command = shell_command(self.launch.public_spec, str(image))
        raise CheckFailed(f"{cause}\nTo reproduce:\n{command}")

    def _require_healthy_runner(self, cache: Path) -> None:
        """Raises RunnerFault if the disk is full or a GPU has failed."""
        if shutil.disk_usage(cache).free < FULL_DISK_BYTES:
            raise RunnerFault(f"The cache disk of node {self.gpus.node} is full.")
        probe()
