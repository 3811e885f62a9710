"""How a check starts an image. The command that people are given is made from the same values."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from greenflag.pod.probe import GpuReport
from greenflag.steps.plan import CheckPlan, ServePlan, fill

PORT = 8000
JIT = "/greenflag/jit"
"""Not /root/.cache: images ship files of their own there."""
OPTIONS = ("--init", "--ipc=host", "--ulimit=stack=67108864")
PINNED_MEMORY = "--ulimit=memlock=-1"
"""Only a real GPU needs it, and a daemon in a sandbox may not grant it."""


@dataclass(frozen=True)
class Launch:
    serve: ServePlan
    check: CheckPlan
    revision: str | None

    @property
    def model(self) -> str | None:
        return self.check.settings.model

    @property
    def model_path(self) -> str:
        # Engines choose parsers and defaults by the name in the path.
        return f"/models/{self.model}"

    @property
    def command(self) -> list[str]:
        settings = self.check.settings
        words = settings.command or (*self.serve.command, *settings.args)
        return [self._fill(word) for word in words]

    @property
    def env(self) -> dict[str, str]:
        offline = {"HF_HUB_OFFLINE": "1"} if self.model else {}
        values = offline | self.serve.env | self.check.settings.env
        return {name: self._fill(value) for name, value in sorted(values.items())}

    @property
    def flags(self) -> tuple[str, ...]:
        """All that sets this server apart, for telling whether a measurement still holds."""
        return (*(f"{name}={value}" for name, value in self.env.items()), *self.command)

    def arguments(self, image: str, weights: Path | None, jit: Path, gpus: GpuReport) -> list[str]:
        """For `docker run`. Only what is named here enters the container, so no credential does."""
        mounts = [f"--volume={weights}:{self.model_path}:ro"] if weights else []
        devices = ["--gpus", "all"] if gpus.devices else []
        devices += [PINNED_MEMORY] if gpus.real else []
        return [*devices, *mounts, f"--volume={jit}:{JIT}", *self._rest(image, self.env)]

    def by_hand(self, image: str) -> str:
        """Shell commands that start the image the same way, less the node's kernel cache."""
        lines, words = [], ["docker run --rm --gpus all", PINNED_MEMORY]
        if self.model:
            fetch = ["hf", "download", self.model, f"--revision={self.revision}"]
            lines.append(shlex.join([*fetch, "--local-dir=model"]))
            words.append(f'--volume="$PWD/model":{shlex.quote(self.model_path)}:ro')
        if not self.check.settings.command:
            words.append(f"--publish={PORT}:{PORT}")
        env = {name: value for name, value in self.env.items() if JIT not in value}
        rest = (word if word == image else shlex.quote(word) for word in self._rest(image, env))
        return "\n".join([*lines, " ".join([*words, *rest])])

    def _rest(self, image: str, env: dict[str, str]) -> list[str]:
        variables = [f"--env={name}={value}" for name, value in env.items()]
        program, *arguments = self.command
        return [*OPTIONS, *variables, f"--entrypoint={program}", image, *arguments]

    def _fill(self, text: str) -> str:
        values = {"model": self.model_path, "name": self.model} if self.model else {}
        return fill(text, port=PORT, gpus=self.check.gpus, cache=JIT, **values)
