"""Changes to a running stack, on the real engine: each touches only what it must."""

import os
import signal
import subprocess

import pytest

from greenflag.errors import Refused
from greenflag.pulumi_cli.binary import find_pulumi
from greenflag.rehearsal.stand_ins.gcp import Gcp
from greenflag.rehearsal.stand_ins.gcp_things import NODE_POOL
from greenflag.rehearsal.stand_ins.kubernetes import RELEASE, Kubernetes
from greenflag.rehearsal.throwaway import rsa_key
from greenflag.rehearsal.world import World
from tests.support.rehearsal import leaks, our_stack
from tests.support.stacks import stack_config

pytestmark = pytest.mark.slow

# Each sorts before what is there, which would shift anything that is named by its position.
ADDED = {
    "pools": {"added-pool": {"gpu": "l4", "zones": ["us-central1-a"], "maxNodes": 1}},
    "runners": {"added-runner": {"pool": "added-pool"}},
    "engines": {
        "added-engine": {
            "repository": "vllm-private",
            "preset": "vllm",
            "checks": [{"runner": "l4", "model": "Qwen/Qwen3-0.6B"}],
        }
    },
}
# These sum up the whole stack, so they are updated in place.
TOTALS = {
    "pools": {"ResourceQuota", "Dashboard", "AlertPolicy"},
    "runners": {"ResourceQuota", "Dashboard", "AlertPolicy"},
    "engines": {"ActionsRunnerGroup", "Dashboard"},
}


def dev_with(*sections):
    config = stack_config("dev", limits={"gpus": {"l4": 2}})
    for section in sections:
        config[f"greenflag:{section}"] |= ADDED[section]
    return config


def kind(step):
    return step.type.rpartition(":")[2]


def assert_only_its_own(changes, op, *sections):
    names = [name for section in sections for name in ADDED[section]]
    own = [step for step in changes if any(name in step.name for name in names)]
    assert {step.op for step in own} == {op}
    totals = {("update", each) for section in sections for each in TOTALS[section]}
    assert [str(s) for s in changes if s not in own and (s.op, kind(s)) not in totals] == []


def test_adding_reordering_and_removing_change_only_their_own_resources(rehearsed, tmp_path):
    dev = rehearsed("dev")
    stack = dev.fork(tmp_path)

    def apply(config):
        dev.reconfigure(stack, config)
        return stack.up("--skip-preview").check().changes

    sections = list(ADDED)
    for count, section in enumerate(sections, 1):
        assert_only_its_own(apply(dev_with(*sections[:count])), "create", section)

    reordered = dev_with(*sections)
    for section in sections:
        reordered[f"greenflag:{section}"] = dict(
            reversed(reordered[f"greenflag:{section}"].items())
        )
    assert apply(reordered) == []

    assert_only_its_own(apply(dev_with()), "delete", *sections)
    left = stack.world.things.keys() - dev.world().things.keys()
    assert left
    assert all("gf-dev-added-engine-releases" in address for address in left)


def test_replacing_a_gpu_pool_leaves_the_cluster_and_its_runners(rehearsed, tmp_path):
    config = stack_config("dev")
    config["greenflag:pools"]["l4"]["capacity"] = "spot"
    changes = rehearsed("dev").fork(tmp_path, config).up("--skip-preview").check().changes
    assert [step.type for step in changes if step.op != "update"] == [NODE_POOL]


@pytest.mark.parametrize("name", ["dev", "namespace"])
def test_rotating_every_secret_updates_in_place_and_shows_none(rehearsed, tmp_path, name):
    old = rehearsed(name).rehearsal.inputs.secrets
    new = {path: f"{value}-rotated" for path, value in old.items()}
    new["greenflag:githubAppKey"] = rsa_key()
    up = rehearsed(name).fork(tmp_path, secrets=new).up("--skip-preview", "--diff").check()
    assert {step.op for step in up.changes} == {"update"}
    assert {"Secret", "ActionsSecret"} <= set(map(kind, up.changes))
    assert not [step for step in up.changes if step.type.startswith(("gcp:", "docker:"))]
    assert leaks(f"{up.stdout}{up.events}", old) + leaks(f"{up.stdout}{up.events}", new) == []


def test_a_new_runner_version_updates_one_image_and_the_pods_that_use_it(rehearsed, tmp_path):
    stack = rehearsed("dev").fork(tmp_path, stack_config("dev", runnerVersion="2.999.0"))
    changes = stack.preview().check().changes
    assert {(step.op, kind(step)) for step in changes} == {
        ("update", "Image"),
        ("update", "Release"),
    }
    assert [kind(step) for step in changes].count("Image") == 1


def test_an_up_that_fails_and_one_that_is_interrupted_are_finished_by_the_next(rehearsed, tmp_path):
    class OutOfStock(Gcp):
        def create(self, resource):
            if resource.type == NODE_POOL and not refused:
                refused.append(resource)
                raise Refused("ZONE_RESOURCE_POOL_EXHAUSTED")
            return super().create(resource)

    class Interrupted(Kubernetes):
        def create(self, resource):
            if resource.type == RELEASE and running:
                os.kill(running.pop().pid, signal.SIGINT)
            return super().create(resource)

    world, refused, running = World(), [], []
    stack = our_stack(
        tmp_path, "dev", world=world, stand_ins=[OutOfStock(world), Interrupted(world)]
    )
    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in str(stack.up("--skip-preview").errors)

    with stack.attached() as environment:
        del environment["PULUMI_SKIP_CHECKPOINTS"]
        command = [find_pulumi(), "up", "--yes", "--skip-preview", "--stack", "dev"]
        with subprocess.Popen(command, cwd=stack.folder, env=environment) as process:
            running.append(process)
    assert process.returncode != 0
    whole = rehearsed("dev").world().things.keys()
    assert world.things.keys() < whole

    assert {step.op for step in stack.up("--skip-preview").check().changes} == {"create"}
    assert world.things.keys() == whole
