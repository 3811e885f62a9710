"""Sets up what a stack's settings refer to and the stack does not create."""

from typing import NamedTuple

from greenflag.commands.rehearsal.fake_cloud import FakeCloud, FakeResource
from greenflag.commands.rehearsal.fake_providers.docker import artifact_repository
from greenflag.commands.rehearsal.fake_providers.github import DEFAULT_BRANCH, FakeGitHubProvider
from greenflag.contract.registry import ExternalRegistry, registry_of
from greenflag.settings.stack import Settings


class WorkflowBranch(NamedTuple):
    """A branch that the stack puts a workflow on."""

    repository: str
    name: str
    delivery: str
    has_schedule: bool


def add_existing_registry(settings: Settings, fake_cloud: FakeCloud) -> None:
    """Adds the Artifact Registry repository that `greenflag:registry` points into, if any."""
    registry = registry_of(settings)
    if not isinstance(registry, ExternalRegistry):
        return
    image = registry.support_image(settings.names, "runner")
    if repository := artifact_repository(image):
        fake_cloud.add(FakeResource(repository), overwrite=True)


def github_for(settings: Settings, fake_cloud: FakeCloud) -> FakeGitHubProvider:
    """A fake GitHub whose default and protected branches suit the settings."""
    branches = _branches(settings)
    protected = {(b.repository, b.name) for b in branches if b.delivery == "pull-request"}
    defaults: dict[str, str] = {}
    # Several engines can share a repository, and only its default branch gets scheduled runs.
    for branch in sorted(branches, key=_default_first):
        defaults.setdefault(branch.repository, branch.name)
    return FakeGitHubProvider(fake_cloud, protected, defaults)


def _branches(settings: Settings) -> list[WorkflowBranch]:
    branches = []
    for engine in settings.engines.values():
        repository = settings.repository_name(engine.repository)
        is_nightly = any(check.nightly for check in engine.checks)
        branches.append(
            WorkflowBranch(repository, engine.release_branch, engine.delivery, is_nightly)
        )
    if ci := settings.ci:
        repository = settings.repository_name(ci.repository)
        branches.append(WorkflowBranch(repository, ci.branch, ci.delivery, has_schedule=True))
    return branches


def _default_first(branch: WorkflowBranch) -> tuple[bool, bool, str]:
    return not branch.has_schedule, branch.name != DEFAULT_BRANCH, branch.name
