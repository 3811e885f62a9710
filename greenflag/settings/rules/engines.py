"""Rules for engines that need the preset, or more than one entry, to judge."""

from collections import Counter
from collections.abc import Iterator

from greenflag import presets
from greenflag.settings.engines import Engine, check_name
from greenflag.settings.problems import Problem, key_of
from greenflag.settings.stack import Settings
from greenflag.workflows.planning import plan_of, plan_text

MAX_PLAN_BYTES = 100_000
"""The plan is an environment variable, and Linux allows one 128 KiB."""


def problems(settings: Settings) -> Iterator[Problem]:
    for name, engine in settings.engines.items():
        for key, message in _problems(settings, name, presets.resolve(engine)):
            yield Problem(key_of(("engines", name, *key.split())), message)


def _problems(settings: Settings, name: str, engine: Engine) -> Iterator[tuple[str, str]]:
    owner = engine.repository.rpartition("/")[0]
    if owner and owner.lower() != settings.owner.lower():
        yield (
            "repository",
            f"belongs to {owner}, but the runners serve only {settings.owner}. "
            "Move the fork there, or change github:owner.",
        )
    if engine.serve.command is None and any(not check.command for check in engine.checks):
        yield "serve command", "is missing. Give the command that starts the server, or a preset."
    if engine.serve.command and not any("{port}" in word for word in engine.serve.command):
        yield "serve command", "does not say which port to serve on. Put {port} in it."
    if all(check.nightly for check in engine.checks):
        yield "checks", "are all nightly, so a release would pass none. Add one for every push."
    for check, count in Counter(map(check_name, engine.checks)).items():
        if count > 1:
            yield "checks", f"has {count} checks called {check}. Give each a name of its own."
    if engine.build_on and (engine.build_on == "self-hosted" or engine.build_on.startswith("gf-")):
        yield (
            "buildOn",
            f"{engine.build_on} is not a GitHub-hosted label. Remove it to use our builders.",
        )
    if "{target}" in engine.extra_stages and not engine.target:
        yield "target", "is missing, and extraStages builds on it. Name the stage."
    if engine.base_image and engine.base_image.arg in engine.build_args:
        yield (
            f"buildArgs {engine.base_image.arg}",
            "is also what baseImage sets. Remove one, or change baseImage.arg.",
        )
    if engine.build_args.get("VLLM_USE_PRECOMPILED") and not engine.public_kernels:
        yield (
            "buildArgs VLLM_USE_PRECOMPILED",
            "takes upstream's kernels in place of the fork's. Remove it, or set publicKernels.",
        )
    if (size := len(plan_text(plan_of(settings, name)))) > MAX_PLAN_BYTES:
        yield (
            "",
            f"comes to {size:,} bytes in its workflow, and a job can be given {MAX_PLAN_BYTES:,}. "
            "Move long arguments into files of the fork.",
        )
