"""Proves, with no GPU, that a candidate holds this commit's code and kernels built from it."""

import json
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from greenflag.errors import Refused
from greenflag.services.docker import Docker, DockerError
from greenflag.steps import smoke_probe
from greenflag.steps.context import Job
from greenflag.steps.plan import Plan

PROBE_SECONDS = 1800
"""Enough for a pull, when the step runs by hand away from the builder."""
NEVER_SHIPPED = ("bench", "benchmarks", "docs", "examples", "scripts", "test", "tests", "tools")

Files = Mapping[str, str]
"""Git's id of each file, by path."""


def smoke(job: Job, docker: Docker, digest: str) -> None:
    build, committed = job.plan.build, _committed(job)
    packages = _discover(committed) if build.packages is None else build.packages
    if not packages and not build.kernels.libraries:
        print("Nothing to prove: the engine's `packages` is empty, and it names no kernels.")
        return
    request = {
        "packages": list(packages),
        "kernels": build.kernels.libraries,
        "programs": job.plan.serve.command[:1],
    }
    report = _probe(docker, f"{job.plan.image('candidates')}@{digest}", request)
    if build.packages is None and any(report["packages"].values()):
        # A repository may hold packages that are not meant for the image.
        packages = {name: folder for name, folder in packages.items() if report["packages"][name]}

    faults = [f"It has no {name} to serve with." for name in report["absent_programs"]]
    for name, folder in packages.items():
        own = _under(committed, folder, build.unproven)
        faults += source_faults(name, own, report["packages"][name])
    for name, installed in report["kernels"].items():
        faults += kernel_faults(name, installed, job.plan)
    if faults:
        raise Refused("\n  ".join([f"The image is not a build of {job.commit[:12]}.", *faults]))
    proven = [*packages, *(f"the kernels of {name}" for name in report["kernels"])]
    print(f"The image holds this commit's {' and '.join(proven)}.")


def source_faults(name: str, own: Files, copies: Mapping[str, Files]) -> Iterator[str]:
    if not own:
        yield f"The commit has no source in the folder of {name}. Correct the engine's `packages`."
    if not copies:
        yield f"Its Python cannot find the package {name}."
    for place, held in copies.items():
        folders = {PurePosixPath(path).parent for path in held}
        changed = [path for path, blob in own.items() if held.get(path, blob) != blob]
        missing = [
            path
            for path in own.keys() - held.keys()
            if path.endswith(".py") and _is_shipped(PurePosixPath(path).parent, own, folders)
        ]
        for paths, fault in ((changed, "differ from the commit's"), (missing, "are missing")):
            if paths:
                yield (
                    f"In {place}, {len(paths)} of {len(own)} files {fault}, such as "
                    f"{', '.join(sorted(paths)[:3])}. Have the Dockerfile install the checkout; "
                    "list files that it means to change in the engine's `unproven`."
                )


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


def _is_shipped(folder: PurePosixPath, own: Files, shipped: set[PurePosixPath]) -> bool:
    """Packaging tools leave out a folder of scripts that is not itself a package."""
    chain = (folder, *folder.parents)
    return folder in shipped or all(str(each / "__init__.py") in own for each in chain)


def _committed(job: Job) -> Files:
    listing = job.git("ls-tree", "-rz", job.commit)
    # Regular files only: no links, no submodules.
    found = re.findall(r"(?:^|(?<=\0))100\d+ blob (\w+)\t([^\0]+)", listing)
    return {path: blob for blob, path in found if path.endswith(smoke_probe.SOURCE_SUFFIXES)}


def _under(committed: Files, folder: str, unproven: tuple[str, ...]) -> Files:
    prefix = "" if folder == "." else f"{folder}/"
    return {
        path.removeprefix(prefix): blob
        for path, blob in committed.items()
        if path.startswith(prefix) and not any(fnmatch(path, pattern) for pattern in unproven)
    }


def _discover(committed: Files) -> dict[str, str]:
    found = (re.fullmatch(r"((?:src/|python/)?(\w+))/__init__\.py", path) for path in committed)
    packages = {each[2]: each[1] for each in found if each and each[2] not in NEVER_SHIPPED}
    if not packages:
        raise Refused(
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
            raise Refused(f"The image's python3 cannot run. {error}") from error
        raise
    try:
        return json.loads(output.strip().rpartition("\n")[2])
    except ValueError as error:
        raise Refused(f"The image's python3 gave no report, but: {output[-300:]!r}") from error
