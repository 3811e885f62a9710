"""Runs the probe in a candidate, and compares its report with the commit."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from greenflag.clients.docker import Docker, DockerError
from greenflag.errors import CheckFailed, UserError
from greenflag.names import SHORT_HASH
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.smoke import probe
from greenflag.runtime.steps.smoke.kernels import kernel_faults
from greenflag.runtime.steps.smoke.report import SmokeReport
from greenflag.runtime.steps.smoke.sources import Checkout, PackageSources
from greenflag.text import quoted

PROBE_SECONDS = 1800
"""Leaves time for a pull, for when the step runs on another machine than the build."""
NEVER_SHIPPED = ("bench", "benchmarks", "docs", "examples", "scripts", "test", "tests", "tools")


def smoke_step(job: JobContext, digest: str) -> None:
    """Checks, without a GPU, that a candidate holds this commit's code and kernels."""
    with job.reporting("smoke") as result, result.timings.phase("smoke"):
        smoke(job, Docker(job.env), digest)


def smoke(job: JobContext, docker: Docker, digest: str) -> None:
    """Raises CheckFailed, listing every fault, unless the image holds this commit's code."""
    build, checkout = job.plan.build, Checkout(job)
    folders = _discover_packages(checkout.files) if build.packages is None else build.packages
    packages = {name: PackageSources(name, folder, checkout) for name, folder in folders.items()}
    if not packages and not build.kernels.libraries:
        print("Nothing to prove: the engine's `packages` is empty, and it names no kernels.")
        return
    request = {
        "packages": {name: package.suffixes for name, package in packages.items()},
        "kernels": build.kernels.libraries,
        "programs": job.plan.serve.command[:1],
    }
    report = _run_probe(docker, f"{job.plan.image('candidates')}@{digest}", request)
    if build.packages is None and any(report.packages.values()):
        # A repository may hold packages that are not meant for the image.
        packages = {name: each for name, each in packages.items() if report.packages[name]}

    faults = [f"It has no {name} to serve with." for name in report.absent_programs]
    for name, package in packages.items():
        faults += package.faults(report.packages[name])
    for name, installed in report.kernels.items():
        faults += kernel_faults(name, installed, job.plan)
    if faults:
        # File names and error texts come from the image, so they must not pass for runner commands.
        listing = quoted("\n".join(faults))
        commit = job.commit[:SHORT_HASH]
        raise CheckFailed(f"The image is not a sound build of {commit}.\n{listing}")
    proven = [*packages, *(f"the kernels of {name}" for name in report.kernels)]
    print(f"The image holds this commit's {' and '.join(proven)}.")


def _discover_packages(committed: Iterable[str]) -> dict[str, str]:
    found = (re.fullmatch(r"((?:src/|python/)?(\w+))/__init__\.py", path) for path in committed)
    packages = {each[2]: each[1] for each in found if each and each[2] not in NEVER_SHIPPED}
    if not packages:
        raise UserError(
            "The repository has no Python package at its top, in src or in python, so nothing "
            "shows that the image holds this commit. Name the folders in the engine's `packages`; "
            "for an engine that is not Python, set it to {}."
        )
    return packages


def _run_probe(docker: Docker, image: str, request: Mapping[str, object]) -> SmokeReport:
    script = Path(probe.__file__).read_text()
    options = ["--rm", "--network=none", "--entrypoint=python3"]
    try:
        output = docker.run(
            "run", *options, image, "-c", script, json.dumps(request), timeout=PROBE_SECONDS
        )
    except DockerError as error:
        if re.search("executable file not found|Traceback|Fatal Python error", str(error)):
            raise UserError(f"The image's python3 cannot run. {error}") from error
        raise
    try:
        return SmokeReport.model_validate(json.loads(output.strip().rpartition("\n")[2]))
    except ValueError as error:
        raise UserError(f"The image's python3 gave no report, but: {output[-300:]!r}") from error
