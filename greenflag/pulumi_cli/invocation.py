"""The `pulumi` command that started this process.

Pulumi tells neither a program nor a policy pack that an update is partial, that it has no preview,
or what the state holds. The command line of the CLI's own process has the first two.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from greenflag.errors import Refused
from greenflag.pulumi_cli.real_stack import RealStack

CLI_NAME = re.compile(r"pulumi(?!-(language|analyzer|resource)).*")
UPDATES = {"up", "update", "watch"}
PREVIEWS = {"preview", "pre"}
PARTIAL = ("target", "target-replace", "target-snippet", "exclude")
SHORT_FLAGS = re.compile(r"-(?P<switches>[defjyQ]*)(?P<target>t=?(?P<urn>.*))?")
"""Switches may be joined, and `-t` may follow them, as in `-yft URN`."""
FALSE = ("false", "False", "FALSE", "f", "F", "0")


@dataclass(frozen=True)
class Invocation:
    arguments: Sequence[str]
    folder: Path
    environment: Mapping[str, str]

    @classmethod
    def current(cls) -> "Invocation | None":
        """None if the CLI did not start this process, as under Pulumi's mocks."""
        for process in psutil.Process().parents():
            if CLI_NAME.fullmatch(process.name()):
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
        is_off = set(self.values("skip-preview")) & set(FALSE)
        is_on = "--skip-preview" in self._expanded or self.values("skip-preview")
        return bool(is_on and not is_off) or self._command == "watch"

    @property
    def policy_packs(self) -> list[Path]:
        return self._paths("policy-pack")

    def config_of(self, pack: Path) -> Path | None:
        """The file that `--policy-pack-config` gives the pack in this folder."""
        pairs = zip(self.policy_packs, self._paths("policy-pack-config"), strict=False)
        return next((config for each, config in pairs if each == pack.resolve()), None)

    def values(self, flag: str) -> list[str]:
        """All that is given for a flag. Since version 3.208, the environment can give it too."""
        arguments = self._expanded
        found = [value for name, value in pairwise(arguments) if name == f"--{flag}"]
        found += [each.partition("=")[2] for each in arguments if each.startswith(f"--{flag}=")]
        variable = f"PULUMI_OPTION_{flag.upper().replace('-', '_')}"
        return [value for value in (*found, self.environment.get(variable)) if value]

    def lasting_state(self, stack: str) -> list[dict[str, Any]]:
        """The state's entries that may outlast the next resource that this run creates.

        A whole update with a preview has none: the preview has judged where it ends. A partial
        one updates or deletes only what it targets, and one with no preview may stop anywhere.
        """
        if not self.is_partial and not self.skips_preview:
            return []
        done = RealStack(self.folder, stack).run("stack", "export", "--show-secrets")
        if done.returncode:
            raise Refused(
                "With --target, --exclude or --skip-preview, the limits need the stack's state, "
                f"and `pulumi stack export` failed: {' '.join(done.stderr.split())}. "
                "Correct that, or run without the flag."
            )
        entries = (json.loads(done.stdout).get("deployment") or {}).get("resources") or []
        settled = [] if self.skips_preview else self.values("target")
        # A provider stays, since it says which cluster the other entries are in.
        return [e for e in entries if e["urn"] not in settled or e["type"].startswith("pulumi:")]

    @property
    def _command(self) -> str | None:
        return next((each for each in self.arguments if each in UPDATES | PREVIEWS), None)

    @property
    def _expanded(self) -> list[str]:
        return [word for argument in self.arguments for word in _long_form(argument)]

    def _paths(self, flag: str) -> list[Path]:
        names = [name for value in self.values(flag) for name in value.split(",")]
        return [(self.folder / name).resolve() for name in names]


def _long_form(argument: str) -> Iterator[str]:
    short = SHORT_FLAGS.match(argument)
    if not short or argument.startswith("--"):
        yield argument
        return
    if "f" in short["switches"]:
        yield "--skip-preview"
    if short["target"]:
        yield f"--target={short['urn']}" if short["urn"] else "--target"
