"""One stack of any Pulumi Python project, on the real engine and a file backend of its own."""

import json
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from greenflag.clients.pulumi_cli.binary import find_pulumi
from greenflag.clients.pulumi_cli.outcome import PulumiResult
from greenflag.clients.pulumi_cli.project import Project
from greenflag.commands.rehearsal.fake_cloud import FakeCloud
from greenflag.commands.rehearsal.fake_providers.base import FakeProvider
from greenflag.commands.rehearsal.fake_providers.docker import FakeDockerProvider
from greenflag.commands.rehearsal.fake_providers.gcp import FakeGcpProvider
from greenflag.commands.rehearsal.fake_providers.github import FakeGitHubProvider
from greenflag.commands.rehearsal.fake_providers.kubernetes import FakeKubernetesProvider
from greenflag.commands.rehearsal.sandbox import Sandbox, write_yaml
from greenflag.commands.rehearsal.server import serve


class RehearsalStack:
    """All that it writes is in `folder`, so a copy of that folder is a copy of the stack.

    `stand_ins` take the place of the built-in ones for their packages.
    """

    def __init__(
        self,
        project: Path,
        name: str,
        folder: Path,
        fake_cloud: FakeCloud | None = None,
        fake_providers: Iterable[FakeProvider] = (),
    ) -> None:
        self.name = name
        self.folder = folder.resolve()
        self.fake_cloud = fake_cloud or FakeCloud()
        self.sandbox = Sandbox(Project(project), self.folder)
        built_in: list[FakeProvider] = [
            kind(self.fake_cloud)
            for kind in (FakeGcpProvider, FakeGitHubProvider, FakeKubernetesProvider)
        ]
        built_in.append(FakeDockerProvider(self.fake_cloud, self.sandbox.program))
        self.fake_providers = {
            fake_provider.package: fake_provider for fake_provider in (*built_in, *fake_providers)
        }
        self._file = self.folder / f"Pulumi.{name}.yaml"
        if not self._file.exists():
            self.run("stack", "init", "--secrets-provider", "passphrase").check()

    def configure(self, config: Mapping[str, Any], secrets: Mapping[str, str] = {}) -> None:
        """Replaces the settings. `secrets` are by path, such as `greenflag:tokens.quack`."""
        document = YAML(typ="safe", pure=True).load(self._file)
        write_yaml(self._file, {**document, "config": dict(config)})
        if secrets:
            flags = [f"--secret={path}={value}" for path, value in secrets.items()]
            self.run("config", "set-all", "--path", *flags).check()

    def preview(self, *flags: str, pack: Path | None = None) -> PulumiResult:
        return self._deploy("preview", *flags, pack=pack)

    def up(self, *flags: str, pack: Path | None = None) -> PulumiResult:
        """Pass `--skip-preview` to run the program once and not twice."""
        return self._deploy("up", "--yes", *flags, pack=pack)

    def destroy(self, *flags: str) -> PulumiResult:
        return self._deploy("destroy", "--yes", "--skip-preview", *flags)

    def export(self, *flags: str) -> dict[str, Any]:
        state: dict[str, Any] = json.loads(self.run("stack", "export", *flags).check().stdout)
        return state

    def restore(self, state: Mapping[str, Any]) -> None:
        """Takes on an exported state, as `pulumi stack import` does."""
        file = self.folder / "imported.json"
        file.write_text(json.dumps(state))
        self.run("stack", "import", "--file", str(file)).check()

    def run(self, *args: str) -> PulumiResult:
        """Any Pulumi command, on this stack."""
        with self.attached() as environment:
            done = subprocess.run(
                [find_pulumi(), *args, "--stack", self.name, "--non-interactive", "--color=never"],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        return PulumiResult(done.returncode, done.stdout, done.stderr, [])

    @contextmanager
    def attached(self) -> Iterator[dict[str, str]]:
        """The environment in which a command run in `folder` finds the state and the stand-ins."""
        with serve(self.fake_providers.values()) as ports:
            yield {**self.sandbox.environment(), "PULUMI_DEBUG_PROVIDERS": ports}

    def _deploy(self, *args: str, pack: Path | None = None) -> PulumiResult:
        log = self.folder / "events.jsonl"
        log.write_text("")
        policies = ["--policy-pack", str(self.sandbox.policy_pack(pack))] if pack else []
        done = self.run(*args, *policies, "--event-log", str(log))
        events = [json.loads(line) for line in log.read_bytes().splitlines()]
        return PulumiResult(done.code, done.stdout, done.stderr, events)
