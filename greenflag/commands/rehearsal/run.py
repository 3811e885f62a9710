"""A rehearsal: preview with policies, `up`, and a second preview that must be empty."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from greenflag.clients.pulumi_cli.outcome import PulumiResult
from greenflag.commands.rehearsal.fake_cloud import FakeCloud
from greenflag.commands.rehearsal.fake_providers.github import FILE
from greenflag.commands.rehearsal.prerequisites import add_existing_registry, github_for
from greenflag.commands.rehearsal.stack import RehearsalStack
from greenflag.commands.rehearsal.throwaway import OPTIONAL, replace_secrets
from greenflag.errors import UserError
from greenflag.settings import secrets
from greenflag.settings.bounds import is_ciphertext
from greenflag.settings.stack import Settings
from greenflag.stack.validation.parse import parse_settings

TOKENS = "greenflag:tokens"


@dataclass(frozen=True)
class Inputs:
    """What the engine is given."""

    settings: Settings
    config: dict[str, Any]
    secrets: dict[str, str]
    missing: list[str]
    """Secrets that a real `up` needs and that are not set."""


@dataclass(frozen=True)
class Rehearsal:
    inputs: Inputs
    outcomes: list[PulumiResult]
    state: dict[str, Any]


def prepare(config: Mapping[str, Any], stack: str) -> Inputs:
    """Raises SettingsError, so that bad settings are refused before the engine starts."""
    settings = parse_settings(config, stack, known=secrets.in_plain_text(config))
    required, given = secrets.required(settings), secrets.given(config)
    unset = [path for path in (*required, *OPTIONAL) if path not in given]
    missing = [path for path in required if path in unset]
    if is_ciphertext(config.get(TOKENS)):
        # Encrypted as a whole, so its names cannot be read.
        config = {key: value for key, value in config.items() if key != TOKENS}
        missing = [path for path in missing if not path.startswith("tokens.")]
    return Inputs(settings, *replace_secrets(config, unset), missing)


def stage(
    project: Path, name: str, folder: Path, inputs: Inputs, fake_cloud: FakeCloud
) -> RehearsalStack:
    """The stack with its settings, in a world that has what those settings take for granted."""
    add_existing_registry(inputs.settings, fake_cloud)
    stack = RehearsalStack(
        project, name, folder, fake_cloud, [github_for(inputs.settings, fake_cloud)]
    )
    stack.configure(inputs.config, inputs.secrets)
    return stack


def rehearse(
    stack: RehearsalStack, inputs: Inputs, progress: Callable[[str], object] = lambda _: None
) -> Rehearsal:
    pack = stack.sandbox.project.policy_pack
    progress("Preview, with policies")
    outcomes = [stack.preview(pack=pack).check()]
    progress("Up, with policies")
    outcomes.append(stack.up("--skip-preview", pack=pack).check())
    progress("Second preview, which must be empty")
    outcomes.append(stack.preview().check())
    if changes := outcomes[-1].changes:
        lines = "".join(f"\n  {step}" for step in changes)
        raise UserError(f"The second preview is not empty, so each `up` would do this:{lines}")
    return Rehearsal(inputs, outcomes, stack.export())


def committed_files(state: Mapping[str, Any]) -> dict[str, str]:
    """The text of each file in a state, by `repository/path`. One with a secret is left out."""
    files = (each["inputs"] for each in state["deployment"]["resources"] if each["type"] == FILE)
    return {
        f"{file['repository']}/{file['file']}": file["content"]
        for file in files
        if isinstance(file["content"], str)
    }
