"""What one Pulumi command did, from the engine's event log."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from greenflag.clients.pulumi_cli.urns import STACK, name_of, type_of
from greenflag.errors import UserError

Event = dict[str, Any]
# The engine's own closing words add nothing to the cause.
EPILOGUES = ("preview failed", "update failed", "an unhandled error occurred: program exited")


class EngineStep(NamedTuple):
    op: str
    """Such as `create`, `update`, `replace`, `delete` or `import`."""
    type: str
    name: str
    paths: tuple[str, ...]
    """The properties that differ."""

    def __str__(self) -> str:
        return f"{self.op} {self.type} {self.name} {', '.join(self.paths)}".rstrip()


@dataclass(frozen=True)
class PulumiResult:
    code: int
    stdout: str
    stderr: str
    events: list[Event]

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def changes(self) -> list[EngineStep]:
        """One step for each resource that is not left as it was."""
        steps = (event["metadata"] for event in self._of_kind("resourcePreEvent"))
        return [
            EngineStep(s["op"], s["type"], name_of(s["urn"]), tuple(s.get("detailedDiff") or ()))
            for s in steps
            if s["op"] not in ("same", "read", "create-replacement", "delete-replaced")
        ]

    @property
    def errors(self) -> list[str]:
        """Each cause once: the program's errors, refused steps and mandatory violations."""
        causes = [*self._messages("error"), *self._violations("mandatory")]
        if not causes and not self.ok:
            causes = [self.stderr.strip().removeprefix("error: ") or self.stdout.strip()]
        return list(dict.fromkeys(causes))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self._messages("warning"), *self._violations("advisory")]))

    def check(self) -> "PulumiResult":
        if not self.ok:
            raise UserError("\n".join(self.errors))
        return self

    def _of_kind(self, kind: str) -> Iterator[Event]:
        return (event[kind] for event in self.events if kind in event)

    def _messages(self, severity: str) -> Iterator[str]:
        for event in self._of_kind("diagnosticEvent"):
            message = event["message"].strip()
            if event["severity"] == severity and not message.lower().startswith(EPILOGUES):
                yield _about(event.get("urn", ""), message)

    def _violations(self, level: str) -> Iterator[str]:
        for event in self._of_kind("policyEvent"):
            if event["enforcementLevel"] == level:
                yield f"Policy {event['policyName']}: {event['message'].strip()}"


def _about(urn: str, message: str) -> str:
    if not urn or type_of(urn) == STACK:
        return message
    return f"{name_of(urn)}: {message}"
