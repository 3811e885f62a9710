"""Runs `pulumi preview` on a real stack, with the user's own backend and credentials."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from greenflag.audit.model import known
from greenflag.audit.tokens import FILE_TYPE
from greenflag.clients.pulumi_cli.outcome import PulumiResult
from greenflag.clients.pulumi_cli.project import Project
from greenflag.clients.pulumi_cli.real_stack import RealStack
from greenflag.clients.pulumi_cli.urns import STACK, name_of
from greenflag.errors import UserError
from greenflag.settings.policy_config import PolicyConfig, read_policy_config
from greenflag.settings.problems import SettingsError

Entry = dict[str, Any]
"""A resource as the state and the engine's events give it. Secret values are sealed in both."""

PIPELINE = "greenflag:index:Pipeline"
FILE_ADDRESS = ("repository", "file")
SECRET_SIGNATURE = "1b47061264138c4ac30d75fd1eb44270"
# A replacement also comes as a create and a delete step, which say nothing more.
CHANGING = ("create", "update", "replace", "delete", "import")


@dataclass(frozen=True)
class ResourceChange:
    op: str
    type: str
    urn: str
    old: Entry
    new: Entry
    forced_by: tuple[str, ...] = ()
    """The properties that force a replacement."""

    @property
    def name(self) -> str:
        return name_of(self.urn)

    @property
    def kind(self) -> str:
        return self.type.rpartition(":")[2]

    @property
    def is_retained(self) -> bool:
        """A deletion that only takes the resource out of the state."""
        return self.op == "delete" and bool(self.old.get("retainOnDelete"))


@dataclass(frozen=True)
class Preview:
    stack: str
    """It may be qualified, as in `organization/project/prod`."""
    state: list[Entry]
    outcome: PulumiResult
    is_state_read: bool = True
    """False if the backend could not be read. Then nothing is known, and nothing was previewed."""

    @property
    def config(self) -> dict[str, Any] | None:
        """As the engine resolved it. None if it stopped before that."""
        events = self.outcome.events
        return next((e["preludeEvent"]["config"] for e in events if "preludeEvent" in e), None)

    @cached_property
    def changes(self) -> list[ResourceChange]:
        stored = {entry["urn"]: entry for entry in self.state}
        changes = []
        for step in self._steps:
            urn, new = step["urn"], step.get("new") or {}
            # Only the state says whether a resource is retained. The event has refreshed inputs.
            old = {**stored.get(urn, {}), **(step.get("old") or {})}
            if step["op"] == "create" and step["type"] == FILE_TYPE:
                old = self._on_another_branch(new)
            if step["op"] in CHANGING and (new or old).get("custom"):
                forced_by = tuple(step.get("keys") or ())
                changes.append(ResourceChange(step["op"], step["type"], urn, old, new, forced_by))
        return changes

    @property
    def planned(self) -> list[Entry]:
        """Every resource that the program declared, changed or not."""
        declared = (step for step in self._steps if step["op"] in ("same", *CHANGING))
        return [step["new"] for step in declared if step.get("new")]

    @cached_property
    def terms(self) -> PolicyConfig | None:
        """The change's limits, prices and waivers. None if they cannot be read."""
        return None if self.config is None else _readable_terms(self.config)

    @cached_property
    def deployed_footprint(self) -> dict[str, Any] | None:
        """The totals and limits that the last `up` recorded, if this release can read them."""
        # The component has them too, in case the program does not export its outputs.
        for entry in self.state:
            record = known(entry, "outputs", "footprint")
            if entry["type"] in (STACK, PIPELINE) and known(record, "version") == 1:
                return dict(record)
        return None

    @cached_property
    def deployed_terms(self) -> PolicyConfig | None:
        """The limits, prices and waivers of the last `up`. None if they cannot be read."""
        if (record := self.deployed_footprint) is None:
            return None
        return _readable_terms(
            {f"greenflag:{key}": record.get(key) for key in PolicyConfig.model_fields}
        )

    @property
    def is_deployed(self) -> bool:
        return self.deployed_footprint is not None or any(e.get("custom") for e in self.state)

    @property
    def warnings(self) -> list[str]:
        """The program's own, such as a runner version's end date. Providers warn of much else."""
        return [text for text in self.outcome.warnings if text.startswith("greenflag:")]

    @property
    def is_complete(self) -> bool:
        """Whether the program ran to its end, as it does when only a policy refuses it."""
        return all(error.startswith("Policy ") for error in self.outcome.errors)

    def _on_another_branch(self, file: Entry) -> Entry:
        """A file proposed in a pull request is new only to its branch. Its diff is with this."""
        for entry in self.state:
            held, new = entry.get("outputs") or {}, file["inputs"]
            if entry["type"] == FILE_TYPE and all(held.get(k) == new.get(k) for k in FILE_ADDRESS):
                return {"inputs": {**new, "content": held.get("content")}}
        return {}

    @cached_property
    def _steps(self) -> list[Entry]:
        events = self.outcome.events
        return [e["resourcePreEvent"]["metadata"] for e in events if "resourcePreEvent" in e]


def _readable_terms(config: dict[str, Any]) -> PolicyConfig | None:
    try:
        return read_policy_config(config)
    except SettingsError:
        return None  # The report says what it could not compare.


def run_preview(
    project: Project,
    stack: str,
    pack: str | None = None,
    pack_config: str | None = None,
    refresh: bool = False,
) -> Preview:
    """Previews the stack with policies. Its own faults are returned for the report, not raised."""
    flags = ["--policy-pack", pack or str(project.policy_pack)]
    flags += ["--policy-pack-config", pack_config] if pack_config else []
    flags += ["--refresh"] * refresh
    real = RealStack(project.root, stack)
    try:
        state = real.resources()
    except UserError as error:
        return Preview(stack, [], PulumiResult(1, "", str(error), []), is_state_read=False)

    with TemporaryDirectory(prefix="greenflag-") as temporary:
        log = Path(temporary) / "events.jsonl"
        log.touch()
        # The event log has the policies' verdicts, which --json leaves out.
        done = real.run("preview", *flags, "--event-log", str(log))
        events = [json.loads(line) for line in log.read_bytes().splitlines()]
    return Preview(stack, state, PulumiResult(done.returncode, done.stdout, done.stderr, events))


def inputs_of(entry: Entry, secret: str) -> dict[str, Any]:
    """Its inputs without the engine's own keys, and with `secret` for each sealed value."""

    def clean(value: Any) -> Any:
        if isinstance(value, list):
            return [clean(item) for item in value]
        if not isinstance(value, dict):
            return value
        if SECRET_SIGNATURE in value.values():
            return secret
        return {key: clean(item) for key, item in value.items() if not key.startswith("__")}

    return dict(clean(entry.get("inputs") or {}))
