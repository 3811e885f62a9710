"""One GPU job of an engine's workflow."""

from typing import Literal

from pydantic import Field

from greenflag.settings.base import EnvName, Model, Name, Text


class Check(Model):
    runner: Name
    """The runner that the job uses."""
    name: Name | None = None
    """Names the job. By default it is made from the model and the runner."""
    model: Text | None = None
    """The model to serve, by its name on the model hub."""
    revision: Text | None = None
    """The model's revision. A branch is resolved to a commit at the start of each job."""
    args: tuple[Text, ...] = ()
    """More arguments for the server."""
    env: dict[EnvName, Text] = Field(default_factory=dict)
    """More environment for the server."""
    only: Literal["speed", "correctness"] | None = None
    """Runs one half of the check."""
    command: tuple[Text, ...] | None = None
    """The fork's own test command, run in the image in place of a server."""
    nightly: bool = False
    """Runs each night against the latest release, and not on every push."""
