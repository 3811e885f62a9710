"""Runs the build and smoke steps as a job would: by the command line, with GitHub's variables."""

import itertools
import os
import subprocess
from dataclasses import dataclass

from greenflag.contract.variables import PLAN, REGISTRY_PASSWORD
from greenflag.stack.workflows.planning import plan_of
from tests.support.stacks import stack_settings

CHECKS = [{"runner": "b200", "model": "tiny"}]
RUNS = itertools.count(1)


@dataclass
class Ran:
    code: int
    log: str
    outputs: dict


def engine_plan(engine, registry_url="registry.example.com/acme", name="tiny"):
    registry = {"url": registry_url, "username": "ci"}
    return plan_of(stack_settings("namespace", registry=registry, engines={name: engine}), name)


@dataclass
class Builder:
    fork: object
    registry: object
    engine: dict
    name: str = "tiny"

    @property
    def plan(self):
        return engine_plan(self.engine, f"{self.registry.address}/acme", self.name)

    def step(self, *arguments, branch="main", **env):
        output = self.fork.path.with_name("output")
        output.write_text("")
        env = {
            **os.environ,
            PLAN: self.plan.to_text(),
            REGISTRY_PASSWORD: self.registry.password,
            "GITHUB_EVENT_NAME": "push",
            "GITHUB_REF": f"refs/heads/{branch}",
            "GITHUB_SHA": self.fork.git("rev-parse", "HEAD"),
            "GITHUB_RUN_ID": str(next(RUNS)),
            "GITHUB_OUTPUT": str(output),
            **env,
        }
        done = subprocess.run(
            ["greenflag", "step", *arguments],
            cwd=self.fork.path,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        return Ran(done.returncode, done.stdout, outputs)

    def build(self, **options):
        ran = self.step("build", **options)
        assert ran.code == 0, ran.log
        return ran

    def smoke(self, built):
        return self.step("smoke", "--digest", built.outputs["digest"])

    def image(self, built):
        return f"{self.plan.image('candidates')}@{built.outputs['digest']}"
