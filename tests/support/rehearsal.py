"""Stacks on the real Pulumi engine. The `rehearsed` fixture runs each of ours once a test run."""

import base64
import json
import pickle
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from greenflag.commands.rehearsal.fake_cloud import FakeCloud
from greenflag.commands.rehearsal.run import Rehearsal, committed_files, prepare, rehearse, stage
from greenflag.commands.rehearsal.stack import RehearsalStack
from greenflag.errors import UserError
from tests.support.stacks import ROOT, stack_config

PACK = ROOT / "policies"
SECRET_SIGNATURE = "4dabf18193072939515e22adb298388d"


def isolate_pulumi(monkeypatch, folder):
    """Gives Pulumi a home and a file backend in `folder`, with no stack selected."""
    monkeypatch.setenv("PULUMI_HOME", str(folder / "pulumi-home"))
    monkeypatch.setenv("PULUMI_BACKEND_URL", f"file://{folder}")
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "test")
    monkeypatch.delenv("PULUMI_STACK", raising=False)


def program_stack(folder, source, config=None, secrets=None, **options):
    """A stack of a project whose __main__.py is `source`."""
    project = folder / "project"
    project.mkdir(parents=True)
    (project / "Pulumi.yaml").write_text("name: example\nruntime: python\n")
    (project / "__main__.py").write_text(source)
    stack = RehearsalStack(project, "test", folder / "stack", **options)
    stack.configure(config or {}, secrets or {})
    return stack


def copy_project(folder):
    """This repository's program. It writes build contexts beside itself, so tests run a copy."""
    folder.mkdir(parents=True)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(ROOT / name, folder)
    for name in ("components", "greenflag", "policies"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


def our_stack(folder, name, config=None, **options):
    """A stack of this repository's program, with throwaway secrets, before its first preview."""
    stack = RehearsalStack(copy_project(folder / "project"), name, folder / "stack", **options)
    inputs = prepare(config or stack_config(name), name)
    stack.configure(inputs.config, inputs.secrets)
    return stack


@dataclass
class Rehearsed:
    name: str
    folder: Path
    rehearsal: Rehearsal
    opened: dict
    """The state with its secrets in clear."""

    def resources(self, type=""):
        """State entries (urn, type, inputs, outputs, ...) whose type starts with `type`."""
        entries = self.opened["deployment"]["resources"]
        return [each for each in entries if each["type"].startswith(type)]

    @property
    def outputs(self):
        return self.resources("pulumi:pulumi:Stack")[0]["outputs"]

    @property
    def files(self):
        return committed_files(self.rehearsal.state)

    def fake_cloud(self):
        return FakeCloud.load(self.folder / "world.json")

    def fork(self, folder, config=None, secrets=None):
        """A copy of the deployed stack and its world. Secrets keep their values unless given."""
        shutil.copytree(self.folder / "stack", folder / "stack")
        stack = RehearsalStack(
            self.folder / "project", self.name, folder / "stack", self.fake_cloud()
        )
        if config or secrets:
            self.reconfigure(stack, config, secrets)
        return stack

    def reconfigure(self, stack, config=None, secrets=None):
        inputs = prepare(config or stack_config(self.name), self.name)
        kept = self.rehearsal.inputs.secrets
        stack.configure(inputs.config, {**inputs.secrets, **kept, **(secrets or {})})


def rehearse_once(name, shared):
    """Whichever worker asks first runs it, and the others read its result."""
    folder = shared / f"rehearsed-{name}"
    result = folder.with_suffix(".pickle")
    with FileLock(f"{folder}.lock"):
        if not result.exists():
            try:
                outcome = _rehearse(name, folder)
            except UserError as error:
                outcome = UserError(str(error))
            result.write_bytes(pickle.dumps(outcome))
        outcome = pickle.loads(result.read_bytes())
    if isinstance(outcome, UserError):
        raise outcome
    return outcome


def _rehearse(name, folder):
    inputs = prepare(stack_config(name), name)
    shutil.rmtree(folder, ignore_errors=True)
    stack = stage(copy_project(folder / "project"), name, folder / "stack", inputs, FakeCloud())
    rehearsal = rehearse(stack, inputs)
    stack.fake_cloud.save(folder / "world.json")
    return Rehearsed(name, folder, rehearsal, _opened(stack.export("--show-secrets")))


def _opened(value):
    if isinstance(value, list):
        return [_opened(item) for item in value]
    if not isinstance(value, dict):
        return value
    if SECRET_SIGNATURE in value and "plaintext" in value:
        return _opened(json.loads(value["plaintext"]))
    return {key: _opened(item) for key, item in value.items()}


def leaks(text, secrets):
    """The paths of the secrets that `text` shows, as they are or inside any base64."""

    def forms(value):
        part = max(value.splitlines(), key=len).encode()
        # Each of the three ways that it can fall within a longer text, without the uneven ends.
        encoded = (base64.b64encode(b" " * shift + part)[4:-4].decode() for shift in range(3))
        return [part.decode(), *encoded]

    return [path for path, value in secrets.items() if any(form in text for form in forms(value))]
