"""The job that a step runs in: GitHub's, or by hand, the git checkout in the current folder."""

import getpass
import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from greenflag.clients.github import API_URL, GitHub
from greenflag.contract.plan import BUILD_JOB, NEEDS, REBUILD_JOB, WORKFLOW_VERSION, Plan
from greenflag.errors import UserError

MAX_SUMMARY_BYTES = 1_000_000
"""GitHub drops a step's whole summary above 1 MiB."""


@dataclass(frozen=True)
class NeededJob:
    """An earlier job."""

    result: str
    """`success`, `failure`, `cancelled` or `skipped`."""
    outputs: Mapping[str, str]


@dataclass(frozen=True)
class JobContext:
    plan: Plan
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)
    workspace: Path = field(default_factory=Path.cwd)

    @cached_property
    def commit(self) -> str:
        return self.env.get("GITHUB_SHA") or self.git("rev-parse", "HEAD").strip()

    @cached_property
    def ref(self) -> str:
        """Such as `refs/heads/main`."""
        return (
            self.env.get("GITHUB_REF")
            or self.git("rev-parse", "--symbolic-full-name", "HEAD").strip()
        )

    @property
    def branch(self) -> str:
        return self.ref.removeprefix("refs/heads/")

    @property
    def on_release_branch(self) -> bool:
        return self.ref == f"refs/heads/{self.plan.release_branch}"

    def require_release_branch(self) -> None:
        if not self.on_release_branch:
            raise UserError(f"Only the branch {self.plan.release_branch} may write releases.")

    def describe_commit(self) -> tuple[str, int]:
        """The commit's subject and time. A job that was not started by a push knows neither."""
        if not self.event:
            time, _, subject = self.git("log", "-1", "--format=%ct %s", self.commit).partition(" ")
            return subject.strip(), int(time)
        head = self.payload.get("head_commit") or {}
        time = head.get("timestamp") or datetime.now().isoformat()
        subject = head.get("message", f"(run by {self.actor})").partition("\n")[0]
        return subject, int(datetime.fromisoformat(time).timestamp())

    @property
    def actor(self) -> str:
        return self.env.get("GITHUB_ACTOR") or getpass.getuser()

    def github(self) -> GitHub:
        return GitHub(self.env["GITHUB_TOKEN"], self.env.get("GITHUB_API_URL", API_URL))

    @property
    def event(self) -> str | None:
        """`push`, `schedule` or `workflow_dispatch`; None by hand."""
        return self.env.get("GITHUB_EVENT_NAME")

    @property
    def workflow_version(self) -> int:
        """Version 2 may read the branch and post the gate's status, and has more inputs."""
        return int(self.env.get(WORKFLOW_VERSION, 1))

    @cached_property
    def payload(self) -> Mapping[str, Any]:
        path = self.env.get("GITHUB_EVENT_PATH")
        return json.loads(Path(path).read_bytes()) if path else {}

    @property
    def run_url(self) -> str | None:
        if run := self.env.get("GITHUB_RUN_ID"):
            server = self.env.get("GITHUB_SERVER_URL", "https://github.com")
            return f"{server}/{self.plan.repository}/actions/runs/{run}"
        return None

    @property
    def attempt(self) -> int:
        return int(self.env.get("GITHUB_RUN_ATTEMPT", 1))

    @cached_property
    def needs(self) -> dict[str, NeededJob]:
        """By job id. A rebuild that ran stands in the build's place."""
        jobs = json.loads(self.env.get(NEEDS) or "{}")
        if (rebuild := jobs.pop(REBUILD_JOB, None)) and rebuild["result"] != "skipped":
            jobs[BUILD_JOB] = rebuild
        return {
            name: NeededJob(job["result"], job.get("outputs") or {}) for name, job in jobs.items()
        }

    def output(self, **values: object) -> None:
        """Hands values to later steps and jobs. What is not text goes as JSON."""
        for name, value in values.items():
            text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
            if len(text.splitlines()) > 1:
                raise ValueError(f"a line break in output {name} would start another output")
            self._append("GITHUB_OUTPUT", f"{name}={text}")

    def summarize(self, markdown: str) -> None:
        text = markdown.encode()[:MAX_SUMMARY_BYTES].decode(errors="ignore")
        self._append("GITHUB_STEP_SUMMARY", text)

    def git(self, *arguments: str) -> str:
        done = subprocess.run(
            ["git", *arguments], cwd=self.workspace, capture_output=True, check=False
        )
        if done.returncode:
            raise UserError(
                f"git {arguments[0]} failed in {self.workspace}: {os.fsdecode(done.stderr).strip()}"
                "\nRun this step in a checkout of the fork."
            )
        return os.fsdecode(done.stdout)

    def _append(self, variable: str, text: str) -> None:
        if path := self.env.get(variable):
            with Path(path).open("a", encoding="utf-8") as file:
                print(text, file=file)
        else:
            print(text)
