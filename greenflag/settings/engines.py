"""Engines: a fork, how its image is built and served, and the checks that it must pass."""

from typing import Annotated, Literal

from pydantic import Field

from greenflag.settings.base import EnvName, Model, Name, Repository, Text
from greenflag.settings.checks import Check

MAX_CHECKS = 32


class Serve(Model):
    command: tuple[Text, ...] | None = None
    """Starts the server. `{model}`, `{name}`, `{port}` and `{gpus}` are filled in."""
    health: str | None = None
    """The route that answers 200 once the server is ready."""
    env: dict[EnvName, Text] = Field(default_factory=dict)
    """Environment for the server."""


class BaseImage(Model):
    context: str
    """A folder of the Pulumi project."""
    dockerfile: str = "Dockerfile"
    """The Dockerfile, relative to `context`."""
    build_args: dict[EnvName, Text] = Field(default_factory=dict)
    """Build arguments of the base image."""
    arg: EnvName = "BASE_IMAGE"
    """The build argument through which the fork's Dockerfile receives the image."""


class Engine(Model):
    repository: Repository
    """The fork: a private repository of `github:owner`."""
    preset: Literal["sglang", "vllm", "tensorrt-llm", "none"] = "none"
    """Supplies the build and serve settings. Each can be overridden."""
    checks: Annotated[tuple[Check, ...], Field(min_length=1, max_length=MAX_CHECKS)]
    """The GPU jobs."""
    release_branch: str = "main"
    """The only branch whose commits are released."""
    delivery: Literal["commit", "pull-request"] = "commit"
    """How the workflow file reaches the release branch. A protected one needs `pull-request`."""
    dockerfile: str | None = None
    """The Dockerfile, relative to the repository."""
    target: str | None = None
    """The stage to build."""
    build_args: dict[EnvName, Text] = Field(default_factory=dict)
    """Build arguments, on top of the preset's."""
    build_secrets: dict[str, Name] = Field(default_factory=dict)
    """BuildKit secret ids, each with the name of its entry in `greenflag:tokens`."""
    build_on: str | None = None
    """A GitHub-hosted runner label to build on, in place of the stack's builders."""
    base_image: BaseImage | None = None
    """A slow-changing base image that `pulumi up` builds."""
    serve: Serve = Field(default_factory=Serve)
    """How the image is started."""
