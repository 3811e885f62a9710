"""What a workflow tells its steps: one engine's resolved settings, and where the rest is found."""

from typing import Literal

from pydantic import Field

from greenflag.contract.registry import ArtifactRegistry, ExternalRegistry, ImageRegistry
from greenflag.errors import UserError
from greenflag.hardware.gpus import GPUS
from greenflag.names import Identity, Names, Repository
from greenflag.settings.base import Model, suggest
from greenflag.settings.checks import Check
from greenflag.settings.engines import Kernels

# The environment of a step. Only the plan is in the workflow's text; the rest are secrets, or
# unknown until `pulumi up` has run.
PLAN = "GREENFLAG_PLAN"
DIGEST = "GREENFLAG_DIGEST"
NEEDS = "GREENFLAG_NEEDS"
IDENTITY_PROVIDER = "GREENFLAG_IDENTITY_PROVIDER"
BASE_IMAGE = "GREENFLAG_BASE_IMAGE"
RUNNER_IMAGE = "GREENFLAG_RUNNER_IMAGE"
REGISTRY_PASSWORD = "GREENFLAG_REGISTRY_PASSWORD"
HUB_TOKEN = "HF_TOKEN"
WEBHOOK_URL = "GREENFLAG_WEBHOOK_URL"
WORKFLOW_VERSION = "GREENFLAG_WORKFLOW_VERSION"
"""A branch keeps its old workflow file, and runs it on the stack's newest runner image."""

# Labels of every candidate.
COMMIT_LABEL = "org.opencontainers.image.revision"
KERNELS_LABEL = "dev.greenflag.kernels"

# Values of the dispatch input `action`.
ACCEPT_SLOWDOWN = "accept-slowdown"
ACCEPT_NO_BASELINE = "accept-no-baseline"
ACCEPTANCES = (ACCEPT_SLOWDOWN, ACCEPT_NO_BASELINE)
NIGHTLY = "-nightly"
"""Ends the action of an acceptance that is for nightly checks."""

BUILD_JOB = "build"
REBUILD_JOB = "rebuild"
"""The build again, on a new pod, when its runner has failed it."""
ATTEMPTS = (1, 2, 3)
"""A check is tried again, in a job of its own, when its runner fails it."""


def check_job(check: str, attempt: int = 1) -> str:
    return f"check-{check}" if attempt == 1 else f"retry{attempt}-{check}"


def token_variable(token: str) -> str:
    return f"GREENFLAG_TOKEN_{token.upper().replace('-', '_')}"


def fill(template: str, **values: object) -> str:
    """Replaces `{name}` for the given names only, so that JSON in an argument keeps its braces."""
    for name, value in values.items():
        template = template.replace(f"{{{name}}}", str(value))
    return template


class BuildPlan(Model):
    dockerfile: str = "Dockerfile"
    target: str | None = None
    extra_stages: str = ""
    args: dict[str, str] = Field(default_factory=dict)
    secrets: dict[str, str] = Field(default_factory=dict)
    """Token names, by BuildKit secret id."""
    base_image_arg: str | None = None
    compile_memory_gb: int = 4
    packages: dict[str, str] | None = None
    unproven: tuple[str, ...] = ()
    ships_all_files: bool = False
    kernels: Kernels = Field(default_factory=Kernels)


class ServePlan(Model):
    command: tuple[str, ...] = ()
    """Replaces the entry point. Holds `{model}`, `{name}`, `{port}` and `{gpus}`."""
    health: str = "/health"
    env: dict[str, str] = Field(default_factory=dict)
    """Values may hold `{cache}`, the folder of JIT kernels."""


class CheckPlan(Model):
    settings: Check
    gpu: str
    """A key of the GPU table."""
    gpus: int = 1
    sharing: str | None = None
    usd_per_gpu_hour: float = 0


class Plan(Model):
    """Old branches keep old workflow files, so every later release must read this version."""

    version: Literal[1] = 1
    stack: str
    engine: str
    repository: str
    """The fork, as `owner/name`."""
    release_branch: str = "main"
    registry_url: str
    registry_username: str | None = None
    """For someone else's registry, whose password is in REGISTRY_PASSWORD."""
    service_accounts: dict[Identity, str] = Field(default_factory=dict)
    """For Artifact Registry: emails, reached through the provider in IDENTITY_PROVIDER."""
    build: BuildPlan = Field(default_factory=BuildPlan)
    serve: ServePlan = Field(default_factory=ServePlan)
    checks: dict[str, CheckPlan]

    @property
    def names(self) -> Names:
        return Names(self.stack)

    @property
    def registry(self) -> ImageRegistry:
        if self.registry_username:
            return ExternalRegistry(self.registry_url, self.registry_username)
        return ArtifactRegistry(self.registry_url)

    @property
    def workflow_path(self) -> str:
        return self.names.workflow_path(self.engine)

    @property
    def gate_name(self) -> str:
        """The check to require in a branch rule."""
        return self.names.of(self.engine)

    @property
    def push_checks(self) -> dict[str, CheckPlan]:
        """The checks that a release must pass."""
        return {name: each for name, each in self.checks.items() if not each.settings.nightly}

    def check(self, name: str) -> CheckPlan:
        if name not in self.checks:
            raise UserError(f"{self.engine} has no check {name!r}. {suggest(name, self.checks)}")
        return self.checks[name]

    @property
    def architectures(self) -> list[int]:
        """Of the GPUs that the checks use, oldest first, such as 90 and 100."""
        capabilities = {GPUS[check.gpu].compute_capability for check in self.checks.values()}
        return sorted(int(each.replace(".", "")) for each in capabilities)

    def image(self, kind: Repository) -> str:
        """An address without tag or digest."""
        return self.names.image(self.registry_url, self.engine, kind)
