"""Builds the checkout with the Docker daemon's own BuildKit, and pushes it as a candidate.

That BuildKit shares the daemon's store, so its layers and cache mounts outlive the pod, and the
smoke test finds the image in place.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from greenflag.clients.docker import Docker
from greenflag.clients.registry import Image
from greenflag.contract.images import COMMIT_LABEL, KERNELS_LABEL
from greenflag.errors import GreenflagError
from greenflag.names import SHORT_HASH, Identity
from greenflag.runtime.steps.build.cache import RegistryCache
from greenflag.runtime.steps.build.failures import TransientRegistryError, classify_failure
from greenflag.runtime.steps.build.recipe import make_recipe
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.credentials import RegistryAccess, signed_in
from greenflag.runtime.steps.decisions import accepted_checks
from greenflag.runtime.steps.step_result import Timings
from greenflag.text import quoted

COMPRESSION = "oci-mediatypes=true,compression=zstd"
"""Applies to new layers only. The base image's keep their digests, and are not sent again."""


def build_step(job: JobContext) -> None:
    """Builds the checkout, pushes it as a candidate, and outputs its digest."""
    accepted_checks(job, job.commit)  # Refuse a mistaken acceptance before a long build.
    identity: Identity = "release-build" if job.on_release_branch else "build"
    with job.reporting("build") as result, signed_in(job, identity) as access:
        job.output(digest=build(job, access, result.timings))


def build(job: JobContext, access: RegistryAccess, timings: Timings) -> str:
    """Builds and pushes the candidate, updates the registry cache, and returns the digest."""
    run = job.env.get("GITHUB_RUN_ID")
    tag = f"{job.commit[:SHORT_HASH]}-{run}-{job.attempt}" if run else job.commit
    candidate = Image(job.plan.image("candidates"), tag)
    with TemporaryDirectory(prefix="greenflag-build-") as scratch:
        recipe, metadata = make_recipe(job, Path(scratch)), Path(scratch, "metadata.json")
        cache = RegistryCache.find(job, access.registry, recipe.kernel_key)
        labels = {COMMIT_LABEL: job.commit}
        if job.plan.build.kernels.sources:
            labels[KERNELS_LABEL] = recipe.kernel_key
        common = [*recipe.options, *cache.import_options, str(job.workspace)]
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

        # The export is a separate command, so its login is fresh and a failure loses no candidate.
        if cache.is_stale(timings.phases["build"]):
            try:
                with timings.phase("build"):
                    cache.update(candidate.at(digest), export)
            except GreenflagError as error:
                print("The registry cache was not updated, so a new builder is slower:")
                print(quoted(str(error)))
        return digest


@retry(
    retry=retry_if_exception_type(TransientRegistryError),
    stop=stop_after_attempt(4),
    wait=wait_exponential(),
    reraise=True,
)
def _buildx(docker: Docker, *options: str) -> None:
    # A provenance record would show customers the build arguments.
    done = docker.stream("buildx", "build", "--progress=plain", "--provenance=false", *options)
    if done.code:
        raise classify_failure(done.tail)
