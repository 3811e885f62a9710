"""Runs stacks on the real Pulumi engine. The `rehearsed` fixture shares one run of each."""

import base64
import json
import pickle
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from greenflag.clients.pulumi_cli.project import Project
from greenflag.commands.rehearsal.fake_cloud import FakeCloud
from greenflag.commands.rehearsal.run import Rehearsal, committed_files, prepare, rehearse, stage
from greenflag.commands.rehearsal.stack import RehearsalStack
from greenflag.errors import UserError
from greenflag.settings.reading.stack_file import read_stack_file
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


def rehearse_project(source, folder, name="dev", config=None):
    """Rehearses a copy of the project in `source`, as `greenflag rehearse --stack NAME` does.

    `config` replaces keys of the stack file, which need not exist.
    """
    project = Project(shutil.copytree(source, folder / "project"))
    file = project.stack_files.get(name)
    stored = read_stack_file(file, project.name) if file else {}
    return _rehearse(name, folder, project.defaults | stored | (config or {}))


def destroy(stack, *flags):
    return stack.run_with_events("destroy", "--yes", "--skip-preview", *flags)


def restore(stack, state):
    """Imports an exported state into the stack."""
    file = stack.folder / "imported.json"
    file.write_text(json.dumps(state))
    stack.run("stack", "import", "--file", str(file)).check()


def copy_project(folder):
    """Copies this repository's program, since it writes build contexts beside itself."""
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
    """A stack after a rehearsal that passed."""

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
        """A new copy of the fake cloud as the rehearsal left it."""
        fake_cloud = FakeCloud(assume_existing=self.rehearsal.inputs.settings is None)
        saved = (self.folder / "cloud.pickle").read_bytes()
        fake_cloud.resources, fake_cloud.deletions = pickle.loads(saved)
        return fake_cloud

    def fork(self, folder, config=None, secrets=None):
        """A copy of the deployed stack and its fake cloud. Secrets stay the same unless given."""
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
    """Rehearses one of this repository's stacks in the first worker that asks, for all of them."""
    folder = shared / f"rehearsed-{name}"
    result = folder.with_suffix(".pickle")
    with FileLock(f"{folder}.lock"):
        if not result.exists():
            try:
                shutil.rmtree(folder, ignore_errors=True)
                copy_project(folder / "project")
                outcome = _rehearse(name, folder, stack_config(name))
            except UserError as error:
                outcome = UserError(str(error))
            result.write_bytes(pickle.dumps(outcome))
        outcome = pickle.loads(result.read_bytes())
    if isinstance(outcome, UserError):
        raise outcome
    return outcome


def _rehearse(name, folder, config):
    inputs = prepare(config, name)
    stack = stage(folder / "project", name, folder / "stack", inputs)
    rehearsal = rehearse(stack, inputs)
    saved = stack.fake_cloud.resources, stack.fake_cloud.deletions
    (folder / "cloud.pickle").write_bytes(pickle.dumps(saved))
    return Rehearsed(name, folder, rehearsal, _decrypted(stack.export("--show-secrets")))


def _decrypted(value):
    if isinstance(value, list):
        return [_decrypted(item) for item in value]
    if not isinstance(value, dict):
        return value
    if SECRET_SIGNATURE in value and "plaintext" in value:
        return _decrypted(json.loads(value["plaintext"]))
    return {key: _decrypted(item) for key, item in value.items()}


def leaks(text, secrets):
    """The paths of the secrets that `text` shows, as they are or inside any base64."""

    def forms(value):
        part = max(value.splitlines(), key=len).encode()
        # Each of the three ways that it can fall within a longer text, without the uneven ends.
        encoded = (base64.b64encode(b" " * shift + part)[4:-4].decode() for shift in range(3))
        return [part.decode(), *encoded]

    return [path for path, value in secrets.items() if any(form in text for form in forms(value))]
