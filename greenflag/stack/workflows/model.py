"""The part of GitHub's workflow syntax that we write, and its rendering as YAML."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

import yaml

Permissions = Mapping[str, Literal["read", "write"]]

HEADER = "# Written by greenflag. Change the stack's settings: `pulumi up` overwrites this file.\n"
# An environment guards nothing that every branch must use, and its secrets need a paid plan.
REPOSITORY_SECRET = "# zizmor: ignore[secrets-outside-env]"


@dataclass(frozen=True)
class Action:
    name: str
    commit: str


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    id: str | None = None
    if_: str | None = None
    uses: Action | None = None
    with_: Mapping[str, str | int | bool] | None = None
    env: Mapping[str, str] | None = None
    working_directory: str | None = None
    run: str | None = None
    """Holds no expression and no user's text: both reach a command through `env`."""
    timeout_minutes: int | None = None
    continue_on_error: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Concurrency:
    group: str
    cancel_in_progress: bool


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    needs: Sequence[str] | None = None
    if_: str | None = None
    runs_on: str
    environment: str | None = None
    concurrency: Concurrency | None = None
    timeout_minutes: int
    continue_on_error: bool | None = None
    permissions: Permissions
    env: Mapping[str, str] | None = None
    outputs: Mapping[str, str] | None = None
    steps: Sequence[Step]


@dataclass(frozen=True, kw_only=True)
class Workflow:
    name: str
    on: Mapping[str, Any]
    permissions: Permissions = field(default_factory=dict)
    concurrency: Concurrency | None = None
    jobs: Mapping[str, Job]
    env: Mapping[str, str] | None = None

    def render(self) -> str:
        text = yaml.dump(self, Dumper=_Dumper, sort_keys=False, width=100_000)
        return HEADER + re.sub(r"(?m)\$\{\{ secrets\.\w+ }}$", rf"\g<0>  {REPOSITORY_SECRET}", text)


def expression(text: str) -> str:
    return f"${{{{ {text} }}}}"


def quote(text: str) -> str:
    """`text` as a string literal inside an expression."""
    return "'" + text.replace("'", "''") + "'"


def literal(text: str) -> str:
    """`text` as a value that GitHub will not evaluate."""
    return text.replace("${{", expression(quote("${{")))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, Action):
            return super().represent_data(f"{data.name}@{data.commit}")
        if is_dataclass(data):
            return super().represent_data(_keys(data))
        if isinstance(data, str) and "\n" in data:
            return self.represent_scalar("tag:yaml.org,2002:str", data, style="|")
        if isinstance(data, str) and "'" in data and data[0] in "!(":
            return self.represent_scalar("tag:yaml.org,2002:str", data, style=">")
        return super().represent_data(list(data) if isinstance(data, tuple) else data)


def _keys(data: Any) -> dict[str, Any]:
    """An empty `permissions` takes every right away, so it stays. Other empty keys are errors."""
    values = {each.name: getattr(data, each.name) for each in fields(data)}
    return {
        name.rstrip("_").replace("_", "-"): value
        for name, value in values.items()
        if value not in (None, {}, [], ()) or name == "permissions"
    }
