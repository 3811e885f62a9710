"""Builds the checkout with the Docker daemon's own BuildKit, and pushes it as a candidate.

That BuildKit shares the daemon's store, so its layers and cache mounts outlive the pod, and the
smoke test finds the image in place.
"""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from greenflag.clients.docker import DAMAGED_STORE, Docker
from greenflag.clients.registry import Image
from greenflag.contract.environment import report_damaged_store
from greenflag.contract.plan import COMMIT_LABEL, KERNELS_LABEL
from greenflag.errors import GreenflagError, RunnerFault, UserError
from greenflag.runtime.steps.build_cache import RegistryCache
from greenflag.runtime.steps.build_recipe import recipe
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import RegistryAccess
from greenflag.runtime.steps.timings import Timings

COMPRESSION = "oci-mediatypes=true,compression=zstd"
"""For new layers. Those of the base image keep their digests, and so are not sent again."""

MAX_CAUSE = 1000
RUN_FAILED = r'did not complete successfully|failed to solve: (\w+: )?process "'
"""The second form is what remains of a line that was too long to keep whole."""
OUT_OF_MEMORY = r"cannot allocate memory|ResourceExhausted|exit code: 137|Killed signal"
REGISTRY_TROUBLE = (
    r"\b(401|429|50[0234]) [A-Z]|unauthorized|toomanyrequests|invalid_token|failed to authorize"
    r"|connection (reset|refused)|broken pipe|i/o timeout|handshake timeout|unexpected EOF"
)


class RegistryTrouble(RunnerFault):
    """Worth another try: finished work is cached, and a new command asks for a new login."""


def build(job: JobContext, access: RegistryAccess, timings: Timings) -> str:
    """The candidate's digest."""
    run = job.env.get("GITHUB_RUN_ID")
    tag = f"{job.commit[:12]}-{run}-{job.attempt}" if run else job.commit
    candidate = Image(job.plan.image("candidates"), tag)
    with TemporaryDirectory(prefix="greenflag-build-") as scratch:
        made, metadata = recipe(job, Path(scratch)), Path(scratch, "metadata.json")
        cache = RegistryCache.find(job, access.registry, made.kernel_key)
        labels = {COMMIT_LABEL: job.commit}
        if job.plan.build.kernels.sources:
            labels[KERNELS_LABEL] = made.kernel_key
        common = [*made.options, *cache.import_options, str(job.workspace)]
        image = f"type=image,name={candidate},{COMPRESSION}"

        with timings.phase("build"):
            _buildx(
                access.docker,
                *common,
                *(f"--label={name}={value}" for name, value in labels.items()),
                # One output would unpack and then push. Two do both at once.
                f"--output={image},push=true,store=false,unpack=false",
                f"--output={image}",
                f"--metadata-file={metadata}",
            )
        digest: str = json.loads(metadata.read_bytes())["containerimage.digest"]

        def export(destination: str) -> None:
            cache_to = f"--cache-to={destination},{COMPRESSION}"
            _buildx(access.docker, *common, cache_to, "--output=type=cacheonly")

        # In a command of its own, whose login is fresh and whose failure loses no candidate.
        if cache.is_stale(timings.phases["build"]):
            try:
                with timings.phase("build"):
                    cache.update(candidate.at(digest), export)
            except GreenflagError as error:
                print(f"The registry cache was not updated, so a new builder is slower. {error}")
        return digest


@retry(
    retry=retry_if_exception_type(RegistryTrouble),
    stop=stop_after_attempt(4),
    wait=wait_exponential(),
    reraise=True,
)
def _buildx(docker: Docker, *options: str) -> None:
    # A provenance record would show customers the build arguments.
    done = docker.stream("buildx", "build", "--progress=plain", "--provenance=false", *options)
    if done.code:
        raise blame(done.tail)


def blame(log: str) -> GreenflagError:
    """Whose fault a failed build is, from the end of its log."""
    errors = re.findall(r"(?m)^ERROR: (.*)", log)
    cause = errors[-1] if errors else log.strip().rpartition("\n")[2]
    shown = cause[:MAX_CAUSE]
    if "no space left on device" in log.lower():
        return RunnerFault(f"The builder's disk is full: {shown}")
    # This line quotes the RUN command, whose text must not be taken for any of the errors below.
    if re.search(RUN_FAILED, cause):
        hint = "\nIt ran out of memory. Raise the engine's compileMemoryGb, to run fewer compilers."
        return UserError(
            f"The build failed: {shown}{hint if re.search(OUT_OF_MEMORY, log) else ''}"
        )
    if re.search(DAMAGED_STORE, cause):
        report_damaged_store()
        return RunnerFault(f"The builder's store is damaged: {shown}")
    if re.search(r"(?i)docker daemon|docker API|code = Unavailable", cause) or not errors:
        return RunnerFault(f"Docker failed during the build: {shown}")
    if "x509:" in cause:
        return RunnerFault(f"The builder does not trust a registry's certificate: {shown}")
    if re.search(REGISTRY_TROUBLE, cause):
        return RegistryTrouble(f"A registry failed the build: {shown}")
    if "failed to push" in cause:
        return RunnerFault(f"The registry refused the candidate: {shown}")
    return UserError(f"The build failed: {shown}")
