import json
import os
import re
import subprocess

import pytest
import yaml

from greenflag.commands.init.project import write_project
from greenflag.settings.problems import SettingsError
from tests.support.stack_ci import CI, ci_workflow
from tests.support.stacks import ROOT, stack_settings

HOSTILE = "a b/$(touch pwned)"


@pytest.fixture(scope="module")
def workflow():
    return yaml.safe_load(ci_workflow())


def step(job, name):
    return next(each for each in job["steps"] if each["name"].startswith(name))


def test_it_passes_actionlint_with_shellcheck_and_zizmor(tmp_path, program):
    (tmp_path / "prod.yml").write_text(ci_workflow())
    (tmp_path / "namespace.yml").write_text(
        ci_workflow("namespace", directory=HOSTILE, policyConfig=HOSTILE, branch="release/1")
    )
    for linter in (
        [program("actionlint"), f"-shellcheck={program('shellcheck')}"],
        [program("zizmor"), "--offline", "--strict-collection"],
    ):
        done = subprocess.run([*linter, *tmp_path.iterdir()], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_a_pull_requests_code_never_shares_a_job_with_a_credential_that_writes(workflow):
    preview, comment = workflow["jobs"]["preview"], workflow["jobs"]["comment"]
    assert preview["permissions"] == {"contents": "read", "id-token": "write"}
    assert "deploy" not in json.dumps(preview).lower()
    app = step(preview, "Sign in to GitHub")["with"]
    assert app["client-id"] == CI["previewApp"]
    assert {value for key, value in app.items() if key.startswith("permission-")} == {"read"}
    assert not any("uses" in each for each in comment["steps"])


def test_a_path_in_the_settings_stays_text():
    path = HOSTILE + "${{ secrets.X }}"
    workflow = ci_workflow(directory=path, policyConfig=path)
    assert "${{ secrets.X }}" not in workflow
    steps = [each for job in yaml.safe_load(workflow)["jobs"].values() for each in job["steps"]]
    assert not any("pwned" in each.get("run", "") for each in steps)


def pull_request(head):
    return {"pull_request": {"number": 1, "head": {"ref": "x", "repo": {"full_name": head}}}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "payload", "ran"),
    [
        ("pull_request", pull_request("acme/gpu-infra"), ["comment", "preview"]),
        ("pull_request", pull_request("stranger/gpu-infra"), []),
        ("push", {"ref": "refs/heads/main"}, ["deploy"]),
        ("workflow_dispatch", {"ref": "refs/heads/main"}, ["deploy"]),
        ("workflow_dispatch", {"ref": "refs/heads/feature"}, []),
        ("schedule", {}, ["drift", "issue"]),
    ],
)
def test_each_event_runs_its_jobs_though_the_first_one_fails(
    tmp_path, program, event, payload, ran
):
    """`act` judges the conditions. Each job's steps become one that leaves a mark and fails."""
    workflow, marks = yaml.safe_load(ci_workflow()), tmp_path / "marks"
    marks.mkdir()
    for name, job in workflow["jobs"].items():
        job["steps"] = [{"run": f"touch {marks / name}; false"}]
    (tmp_path / "ci.yml").write_text(yaml.dump(workflow))
    (tmp_path / "event.json").write_text(json.dumps(payload))
    flags = "-W ci.yml -e event.json -P ubuntu-24.04=-self-hosted --container-daemon-socket -"
    subprocess.run(
        [
            *(program("act"), event, *flags.split(), "--no-cache-server", "--action-offline-mode"),
            *("--env", "GITHUB_REPOSITORY=acme/gpu-infra"),
        ],
        cwd=tmp_path,
        env={
            "HOME": str(tmp_path),
            "PATH": os.environ["PATH"],
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": f"unix://{tmp_path}/no-daemon.sock",
        },
        capture_output=True,
    )
    assert sorted(mark.name for mark in marks.iterdir()) == ran


def pins(file):
    return dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / file).read_text(), re.MULTILINE))


@pytest.mark.parametrize("layout", ["checkout", "init"])
def test_the_install_step_finds_what_it_needs_in_both_layouts(workflow, tmp_path, layout):
    project = ROOT if layout == "checkout" else tmp_path / "project"
    if layout == "init":
        write_project(project, "greenflag")
    script = step(workflow["jobs"]["preview"], "Install the project")["run"]
    (file,) = re.findall(r"--requirement (\S+)", script)
    assert ("-e ." if layout == "checkout" else "greenflag") in (project / file).read_text()
    assert (project / "policies/PulumiPolicy.yaml").is_file()


def test_a_clone_deploys_with_the_locked_versions():
    deployed = pins("requirements.txt")
    assert "pulumi-gcp" in deployed
    assert deployed.items() <= pins("tools/requirements.txt").items()


@pytest.mark.parametrize("given", [{}, {"pulumiVersion": "3.200.0"}])
def test_it_installs_the_cli_of_the_locked_sdk_unless_another_is_set(given):
    deploy = yaml.safe_load(ci_workflow(**given))["jobs"]["deploy"]
    expected = given.get("pulumiVersion", pins("tools/requirements.txt")["pulumi"])
    assert step(deploy, "Install Pulumi")["with"] == {"pulumi-version": expected}


@pytest.mark.parametrize(
    ("stack", "change", "problem"),
    [
        ("prod", {"deployApp": CI["previewApp"]}, "ci.previewApp: is the App that deploys"),
        ("prod", {"repository": "ACME/VLLM-private"}, "is an engine's fork"),
        ("prod", {"repository": "other/gpu-infra"}, "belongs to other"),
        ("prod", {"backend": "s3://state"}, "greenflag:ci.backend"),
        ("prod", {"directory": "../up"}, "greenflag:ci.directory"),
        ("namespace", {}, "gcp:project: is missing"),
    ],
)
def test_unsafe_or_unusable_settings_are_refused(stack, change, problem):
    with pytest.raises(SettingsError, match=problem):
        stack_settings(stack, ci=CI | change)
