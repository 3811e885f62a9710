"""Reads the command line of the `pulumi` process that started this one.

Pulumi tells neither a program nor a policy pack that an update is partial, that it has no preview,
or what the state holds. The command line of the CLI's own process has the first two.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from greenflag.clients.pulumi_cli.stack import PulumiStack
from greenflag.clients.pulumi_cli.state import StateEntry, entries_of
from greenflag.errors import UserError

CLI_NAME = re.compile(r"pulumi(?!-(language|analyzer|resource)).*")
UPDATES = {"up", "update", "watch"}
COMMANDS = UPDATES | {"preview", "pre", "refresh", "destroy", "down", "dn", "import"}
PARTIAL = ("target", "target-replace", "target-snippet", "exclude")
PACK_FLAGS = ("policy-pack", "policy-pack-config")
FLAGS_WITH_VALUES = (
    *PARTIAL,
    *PACK_FLAGS,
    "config",
    "config-file",
    "cwd",
    "message",
    "replace",
    "stack",
)
"""The flags that are read here, and those whose value may look like a flag or a command."""
SHORT_FLAGS = re.compile(r"-(?P<switches>[defjryQ]*)(?P<last>[a-zA-Z])(?P<value>.*)", re.DOTALL)
"""Switches may be joined, and a flag with a value may follow them, as in `-yft URN`."""
LONG_NAMES = {
    "C": "cwd",
    "c": "config",
    "f": "skip-preview",
    "m": "message",
    "s": "stack",
    "t": "target",
}
FALSE = ("false", "False", "FALSE", "f", "F", "0")


@dataclass(frozen=True)
class Invocation:
    """A `pulumi` command: its arguments, working directory and environment."""

    arguments: Sequence[str]
    folder: Path
    environment: Mapping[str, str]

    @classmethod
    def current(cls) -> "Invocation | None":
        """The command that started this process. None if there is none, or it cannot be read."""
        with suppress(psutil.Error, OSError):
            # One parent at a time: those above the CLI may be another user's, and hidden.
            process = psutil.Process().parent()
            while process and not CLI_NAME.fullmatch(process.name()):
                process = process.parent()
            if process:
                return cls(process.cmdline()[1:], Path(process.cwd()), os.environ)
        return None

    @property
    def is_update(self) -> bool:
        return self._command in UPDATES

    @property
    def is_partial(self) -> bool:
        """Whether resources may stay as the state has them, whatever the program says."""
        return any(self.values(flag) for flag in PARTIAL)

    @property
    def skips_preview(self) -> bool:
        last = (self.values("skip-preview") or ["false"])[-1]
        return last not in FALSE or self._command == "watch"

    @property
    def policy_packs(self) -> list[Path]:
        return self._paths("policy-pack")

    def config_of(self, pack: Path) -> Path | None:
        """The file that `--policy-pack-config` gives the pack in this folder."""
        pairs = zip(self.policy_packs, self._paths("policy-pack-config"), strict=False)
        return next((config for each, config in pairs if each == pack.resolve()), None)

    def values(self, flag: str) -> list[str]:
        """Every value given for a flag. Since Pulumi 3.208, the environment can give one too."""
        variable = f"PULUMI_OPTION_{flag.upper().replace('-', '_')}"
        found = [value for name, value in self._parsed if name == flag]
        return [value for value in (self.environment.get(variable), *found) if value]

    def lasting_state(self, stack: str) -> list[StateEntry]:
        """The state's entries that may still exist when this run creates its next resource.

        A full update with a preview has none, since the preview checked its end state. A partial
        update changes only its targets, and an update with no preview may stop at any point.
        """
        if not self.is_partial and not self.skips_preview:
            return []
        done = PulumiStack(self.folder, stack).run("stack", "export", "--show-secrets")
        if not done.ok:
            raise UserError(
                "With --target, --exclude or --skip-preview, the limits need the stack's state, "
                f"and `pulumi stack export` failed: {' '.join(done.stderr.split())}. "
                "Correct that, or run without the flag."
            )
        entries = entries_of(json.loads(done.stdout))
        targets = [] if self.skips_preview else self.values("target")
        # A provider stays, since it says which cluster the other entries are in.
        return [e for e in entries if e["urn"] not in targets or e["type"].startswith("pulumi:")]

    @property
    def _command(self) -> str | None:
        positional = (value for name, value in self._parsed if name is None)
        return next((value for value in positional if value in COMMANDS), None)

    @cached_property
    def _parsed(self) -> list[tuple[str | None, str]]:
        return list(_parse(self.arguments))

    def _paths(self, flag: str) -> list[Path]:
        names = [name for value in self.values(flag) for name in value.split(",")]
        return [(self.folder / name).resolve() for name in names]


def _parse(arguments: Sequence[str]) -> Iterator[tuple[str | None, str]]:
    """Yields each flag's long name with its value, and None with each positional argument.

    argparse would refuse a value that starts with a dash, which Pulumi accepts.
    """
    remaining = iter(arguments)
    for argument in remaining:
        if argument.startswith("--"):
            name, _, value = argument.removeprefix("--").partition("=")
            has_value = "=" in argument
        elif short := SHORT_FLAGS.fullmatch(argument):
            if "f" in short["switches"]:
                yield "skip-preview", "true"
            name = LONG_NAMES.get(short["last"], short["last"])
            value, has_value = short["value"].removeprefix("="), bool(short["value"])
        else:
            yield None, argument
            continue
        if not has_value:
            value = next(remaining, "") if name in FLAGS_WITH_VALUES else "true"
        yield name, value
