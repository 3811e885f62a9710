"""The result of one Pulumi command, with the steps and messages in the engine's event log."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from greenflag.clients.pulumi_cli.state import STACK, StateEntry, kind_of, name_of, type_of
from greenflag.errors import UserError

Event = dict[str, Any]
# The engine ends a failed run with one of these, which add nothing to the cause.
CLOSING_ERRORS = ("preview failed", "update failed", "an unhandled error occurred: program exited")


@dataclass(frozen=True, kw_only=True)
class EngineStep:
    """What the engine does, or would do, to one resource."""

    op: str
    """Such as `same`, `create`, `update`, `replace`, `delete` or `import`."""
    type: str
    urn: str
    old: StateEntry
    new: StateEntry
    paths: tuple[str, ...]
    """The properties that differ."""
    forced_by: tuple[str, ...]
    """The properties that force a replacement."""

    @property
    def name(self) -> str:
        return name_of(self.urn)

    @property
    def kind(self) -> str:
        return kind_of(self.type)

    def __str__(self) -> str:
        return f"{self.op} {self.type} {self.name} {', '.join(self.paths)}".rstrip()


@dataclass(frozen=True)
class PulumiResult:
    """A command's exit code and output, and its events if it was run with an event log."""

    code: int
    stdout: str
    stderr: str
    events: list[Event] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def config(self) -> dict[str, Any] | None:
        """The stack's config as the engine resolved it. None if it stopped before that."""
        return next((event["config"] for event in self._of_kind("preludeEvent")), None)

    @cached_property
    def steps(self) -> list[EngineStep]:
        """Every step, including those that leave a resource as it was."""
        return [_step(event["metadata"]) for event in self._of_kind("resourcePreEvent")]

    @property
    def changes(self) -> list[EngineStep]:
        """One step for each resource that changes."""
        # A replacement also comes as a create and a delete step, which say nothing more.
        ignored = ("same", "read", "create-replacement", "delete-replaced")
        return [step for step in self.steps if step.op not in ignored]

    @property
    def errors(self) -> list[str]:
        """The program's errors, failed steps and mandatory violations, without repeats."""
        causes = [*self._messages("error"), *self._violations("mandatory")]
        if not causes and not self.ok:
            causes = [self.stderr.strip().removeprefix("error: ") or self.stdout.strip()]
        return list(dict.fromkeys(causes))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self._messages("warning"), *self._violations("advisory")]))

    def check(self) -> "PulumiResult":
        """Raises UserError with the errors if the command failed."""
        if not self.ok:
            raise UserError("\n".join(self.errors))
        return self

    def _of_kind(self, kind: str) -> Iterator[Event]:
        return (event[kind] for event in self.events if kind in event)

    def _messages(self, severity: str) -> Iterator[str]:
        for event in self._of_kind("diagnosticEvent"):
            message = event["message"].strip()
            if event["severity"] == severity and not message.lower().startswith(CLOSING_ERRORS):
                yield _with_resource_name(event.get("urn", ""), message)

    def _violations(self, level: str) -> Iterator[str]:
        for event in self._of_kind("policyEvent"):
            if event["enforcementLevel"] == level:
                yield f"Policy {event['policyName']}: {event['message'].strip()}"


def _step(metadata: Event) -> EngineStep:
    return EngineStep(
        op=metadata["op"],
        type=metadata["type"],
        urn=metadata["urn"],
        old=metadata.get("old") or {},
        new=metadata.get("new") or {},
        paths=tuple(metadata.get("detailedDiff") or ()),
        forced_by=tuple(metadata.get("keys") or ()),
    )


def _with_resource_name(urn: str, message: str) -> str:
    if not urn or type_of(urn) == STACK:
        return message
    return f"{name_of(urn)}: {message}"
