"""Proves, with no GPU, that a candidate holds this commit's code and kernels built from it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from greenflag.clients.docker import Docker, DockerError, quoted
from greenflag.contract.plan import Plan
from greenflag.errors import UserError
from greenflag.runtime.steps import smoke_probe
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.smoke_sources import Checkout, PackageSources

PROBE_SECONDS = 1800
"""Enough for a pull, when the step runs by hand away from the builder."""
NEVER_SHIPPED = ("bench", "benchmarks", "docs", "examples", "scripts", "test", "tests", "tools")


def smoke(job: JobContext, docker: Docker, digest: str) -> None:
    """Raises UserError, with every fault found, unless the image is a sound build of the commit."""
    build, checkout = job.plan.build, Checkout(job)
    folders = _discover(checkout.files) if build.packages is None else build.packages
    packages = {name: PackageSources(name, folder, checkout) for name, folder in folders.items()}
    if not packages and not build.kernels.libraries:
        print("Nothing to prove: the engine's `packages` is empty, and it names no kernels.")
        return
    request = {
        "packages": {name: package.suffixes for name, package in packages.items()},
        "kernels": build.kernels.libraries,
        "programs": job.plan.serve.command[:1],
    }
    report = _probe(docker, f"{job.plan.image('candidates')}@{digest}", request)
    if build.packages is None and any(report["packages"].values()):
        # A repository may hold packages that are not meant for the image.
        packages = {name: each for name, each in packages.items() if report["packages"][name]}

    faults = [f"It has no {name} to serve with." for name in report["absent_programs"]]
    for name, package in packages.items():
        faults += package.faults(report["packages"][name])
    for name, installed in report["kernels"].items():
        faults += kernel_faults(name, installed, job.plan)
    if faults:
        # File names and error texts come from the image, so they must not pass for runner commands.
        listing = quoted("\n".join(faults))
        raise UserError(f"The image is not a sound build of {job.commit[:12]}.\n{listing}")
    proven = [*packages, *(f"the kernels of {name}" for name in report["kernels"])]
    print(f"The image holds this commit's {' and '.join(proven)}.")


def kernel_faults(name: str, installed: Mapping[str, Any] | None, plan: Plan) -> Iterator[str]:
    if installed is None:
        yield f"It has no distribution {name}, which the engine's kernels.libraries names."
        return
    remedy = "Compile it from the checkout and install it by path, or set publicKernels."
    # Installers record an origin for a path or a URL, and none for a package index.
    origin = installed["origin"] or "a package index"
    if not origin.startswith("file:"):
        yield f"{name} {installed['version']} comes from {origin.rpartition('@')[2]}. {remedy}"
    if not installed["libraries"]:
        yield f"{name} has no file like {plan.build.kernels.libraries[name]}."
        return
    built = sorted({number for numbers in installed["libraries"].values() for number in numbers})
    held = f"{name} holds machine code for {', '.join(f'sm_{n}' for n in built) or 'no GPU'}"
    for target in plan.architectures:
        # Code runs on the later GPUs of its own generation.
        if not any(target // 10 * 10 <= number <= target for number in built):
            yield f"{held}, but the checks run on sm_{target}. Pass {{arch}} in buildArgs."
    newest = max(built, default=0)
    if plan.build.kernels.refuse_newer_gpus and newest // 10 > plan.architectures[-1] // 10:
        yield (
            f"{held}, more than this build asks for, so it looks like a public binary. "
            "If you build for more GPUs on purpose, set kernels.refuseNewerGpus to false."
        )


def _discover(committed: Iterable[str]) -> dict[str, str]:
    found = (re.fullmatch(r"((?:src/|python/)?(\w+))/__init__\.py", path) for path in committed)
    packages = {each[2]: each[1] for each in found if each and each[2] not in NEVER_SHIPPED}
    if not packages:
        raise UserError(
            "The repository has no Python package at its top, in src or in python, so nothing "
            "shows that the image holds this commit. Name the folders in the engine's `packages`; "
            "for an engine that is not Python, set it to {}."
        )
    return packages


def _probe(docker: Docker, image: str, request: Mapping[str, Any]) -> Any:
    script = Path(smoke_probe.__file__).read_text()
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
        return json.loads(output.strip().rpartition("\n")[2])
    except ValueError as error:
        raise UserError(f"The image's python3 gave no report, but: {output[-300:]!r}") from error
