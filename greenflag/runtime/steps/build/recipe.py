"""Turns the checkout's Dockerfile and the plan's build settings into options for buildx."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from greenflag.contract.environment import this_pod
from greenflag.contract.templates import fill
from greenflag.contract.variables import BASE_IMAGE, token_variable
from greenflag.errors import UserError
from greenflag.runtime.steps.context import JobContext
from greenflag.text import suggest

CUDA_SOURCES = ("*.cu", "*.cuh")


@dataclass(frozen=True)
class Recipe:
    """How to build this commit on this builder."""

    options: tuple[str, ...]
    """For `docker buildx build`."""
    kernel_key: str
    """A hash of the kernels' inputs. If the plan lists no kernel sources, every file counts."""


def make_recipe(job: JobContext, scratch: Path) -> Recipe:
    """Returns the recipe, or raises UserError if the checkout lacks a path or stage in the plan."""
    build = job.plan.build
    dockerfile = job.workspace / build.dockerfile
    _require_paths(job)
    text = dockerfile.read_text(encoding="utf-8-sig", errors="replace")
    stages = re.findall(r"(?im)^\s*FROM\s.*\sAS\s+(\S+)", text)
    if build.target and build.target.lower() not in map(str.lower, stages):
        raise UserError(
            f"{build.dockerfile} has no stage {build.target}, which is the engine's `target`. "
            + suggest(build.target, stages)
        )

    options = ["--target", build.target] if build.target else []
    if build.extra_stages:
        text = f"{text}\n{fill(build.extra_stages, target=build.target)}"
        dockerfile, options = _write_dockerfile(text, dockerfile, scratch), []
    arguments = dict(_arguments(job, text))
    for name, value in arguments.items():
        filled = fill(value, jobs=compile_jobs(job), commit=job.commit)
        options += ["--build-arg", f"{name}={filled}"]
    for name, token in build.secrets.items():
        options += ["--secret", f"id={name},env={_require_variable(job, token_variable(token))}"]

    sources = (*build.kernels.sources, *CUDA_SOURCES) if build.kernels.sources else ()
    inputs = [text, build.target, arguments, job.git("ls-files", "--stage", "--", *sources)]
    key = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:32]
    return Recipe(("--file", str(dockerfile), *options), key)


def compile_jobs(job: JobContext) -> int:
    """Returns how many compile jobs fit the builder's CPUs and memory.

    Left alone, compilers size themselves by the node's cores, and run out of the pod's memory.
    """
    if pod := this_pod(job.env):
        cpus, memory = int(pod.cpus), pod.memory_mib << 20
    else:
        cpus, memory = os.cpu_count() or 1, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(cpus, memory // (job.plan.build.compile_memory_gb << 30)))


def _require_paths(job: JobContext) -> None:
    build = job.plan.build
    paths = [
        ("dockerfile", build.dockerfile, Path.is_file),
        *(("packages", folder, Path.is_dir) for folder in (build.packages or {}).values()),
        *(("kernels.sources", path, Path.exists) for path in build.kernels.sources),
    ]
    moved = [f"{path} (`{key}`)" for key, path, found in paths if not found(job.workspace / path)]
    if moved:
        raise UserError(
            f"This commit has no {', '.join(moved)}. "
            f"Give the new place in greenflag:engines.{job.plan.engine}, and run `pulumi up`."
        )


def _write_dockerfile(text: str, original: Path, scratch: Path) -> Path:
    # BuildKit finds a Dockerfile's own ignore file by its name.
    ignore = original.with_name(f"{original.name}.dockerignore")
    if ignore.exists():
        (scratch / ignore.name).write_bytes(ignore.read_bytes())
    (scratch / original.name).write_text(text, encoding="utf-8")
    return scratch / original.name


def _arguments(job: JobContext, dockerfile: str) -> Iterator[tuple[str, str]]:
    """Yields the build arguments. `{jobs}` and `{commit}` stay, to keep them out of the key."""
    build, numbers = job.plan.build, job.plan.architectures
    gpus = {
        "arch": " ".join(f"{number // 10}.{number % 10}" for number in numbers),
        "sm": " ".join(map(str, numbers)),
        "cmake_arch": ";".join(f"{number}-real" for number in numbers),
    }
    for name, value in build.args.items():
        if "{default}" in value:
            value = fill(value, default=_default(name, dockerfile))
        if "{version}" in value:
            value = fill(value, version=_version(name, job))
        yield name, fill(value, **gpus)
    if build.base_image_arg:
        yield build.base_image_arg, job.env[_require_variable(job, BASE_IMAGE)]


def _default(name: str, dockerfile: str) -> str:
    if found := re.search(rf"(?m)^\s*ARG\s+{name}=(\"[^\"]*\"|'[^']*'|[^\s'\"\\]*)", dockerfile):
        return "".join(shlex.split(found[1]))
    raise UserError(f"The Dockerfile gives {name} no default. Set the engine's buildArgs.{name}.")


def _version(name: str, job: JobContext) -> str:
    folders = (job.plan.build.packages or {}).values()
    for file in filter(Path.is_file, (job.workspace / each / "version.py" for each in folders)):
        if found := re.search(rb"(?m)^__version__ *= *[\"']([\w.+-]+)[\"']", file.read_bytes()):
            return found[1].decode()
    raise UserError(
        f"No version.py in the engine's `packages` sets __version__. Set its buildArgs.{name}."
    )


def _require_variable(job: JobContext, variable: str) -> str:
    if not job.env.get(variable):
        remedy = "Run `pulumi up` to set it again." if job.event else "Export it."
        raise UserError(f"The build needs {variable}, which is empty. {remedy}")
    return variable
