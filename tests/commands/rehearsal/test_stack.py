"""The sandbox and the fake providers as the real engine sees them, with small programs."""

import pytest

from greenflag.commands.rehearsal.run import prepare, rehearse
from greenflag.commands.rehearsal.throwaway import replace_secrets
from greenflag.errors import UserError
from tests.support.rehearsal import program_stack
from tests.support.stacks import stack_config


@pytest.fixture(autouse=True)
def _engine(program):
    program("pulumi")


def test_a_program_gets_no_credential_and_no_real_backend(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    names = ["GITHUB_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "PULUMI_ACCESS_TOKEN"]
    for name in [*names, "HOME", "PULUMI_HOME", "PULUMI_BACKEND_URL"]:
        monkeypatch.setenv(name, str(home))
    source = "import os, pulumi\npulumi.export('environment', dict(os.environ))"
    stack = program_stack(tmp_path, source)
    stack.up("--skip-preview").check()
    (entry,) = stack.export()["deployment"]["resources"]
    assert str(home) not in entry["outputs"]["environment"].values()
    assert list(home.iterdir()) == []
    assert list(stack.folder.glob("home/.pulumi/workspaces/*")), "Pulumi used the account's home"


def test_a_provider_with_no_fake_is_refused_even_when_it_is_installed(tmp_path, monkeypatch):
    plugin = tmp_path / "pulumi-resource-cloudy"
    plugin.write_text(f"#!/bin/sh\ntouch {tmp_path}/started\n")
    plugin.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    stack = program_stack(tmp_path, "import pulumi\npulumi.CustomResource('cloudy:a:Disk', 'd')")
    assert "pulumi-resource-cloudy" in str(stack.preview().errors)
    assert not (tmp_path / "started").exists()


def test_encrypted_values_at_any_depth_reach_the_program_as_throwaway_secrets(tmp_path):
    source = """
import pulumi
config = pulumi.Config("team")
assert pulumi.runtime.config.is_config_secret("team:logins")
pulumi.export("logins", config.get_object("logins"))
"""
    logins = {"a.b": [{"user": "ci", "password": {"secure": "v1:unreadable"}}]}
    config, secrets = replace_secrets({"team:logins": logins}, [])
    stack = program_stack(tmp_path, source, config, secrets)
    stack.up("--skip-preview").check()
    (entry,) = stack.export()["deployment"]["resources"]
    (password,) = secrets.values()
    assert entry["outputs"]["logins"] == {"a.b": [{"user": "ci", "password": password}]}


@pytest.mark.slow
def test_a_program_that_differs_on_every_run_fails_its_rehearsal(tmp_path):
    source = """
import pulumi, uuid
inputs = {"repository": "fork", "variableName": "ID", "value": str(uuid.uuid4())}
pulumi.CustomResource("github:index/actionsVariable:ActionsVariable", "id", inputs)
"""
    inputs = prepare(stack_config("dev"), "dev")
    with pytest.raises(UserError, match=r"not empty.*\n  update github:\S+ id value$"):
        rehearse(program_stack(tmp_path, source, inputs.config), inputs)
