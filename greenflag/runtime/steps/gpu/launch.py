"""How a check starts an image. The command that people are given is made from the same values."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from greenflag.contract.plan import CheckPlan, ServePlan, fill, token_variable
from greenflag.errors import UserError
from greenflag.runtime.pod.gpu_probe import GpuReport
from greenflag.runtime.releases.redaction import NO_USAGE_REPORTS, Redactor
from greenflag.settings.credentials import SECRET
from greenflag.settings.secret_scan import mask_words, secrets_in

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
    secret_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The values of the check's `secretEnv`, by variable."""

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
        """The server's environment, with a marker for each value of `secretEnv`."""
        offline = {"HF_HUB_OFFLINE": "1"} if self.model else {}
        values = offline | self.serve.env | self.check.settings.env
        filled = {name: self._fill(value) for name, value in values.items()}
        hidden = dict.fromkeys(self.check.settings.secret_env, SECRET)
        return dict(sorted((filled | hidden).items()))

    @property
    def flags(self) -> tuple[str, ...]:
        """All that sets this server apart, for telling whether a measurement still holds."""
        return mask_words(self._words)

    @property
    def api_key(self) -> str | None:
        """The key that the server will ask the checks for."""
        return self.secret_env.get("VLLM_API_KEY")

    @property
    def redactor(self) -> Redactor:
        """Hides `secretEnv`, and any secret that an old branch's plan holds in plain text."""
        return Redactor([*self.secret_env.values(), *secrets_in(self._words)])

    def arguments(self, image: str, weights: Path | None, jit: Path, gpus: GpuReport) -> list[str]:
        """For `docker run`. Only the variables that are named here enter the container.

        The client must have `secret_env` in its environment, which keeps it off the command line.
        """
        mounts = [f"--volume={weights}:{self.model_path}:ro"] if weights else []
        devices = ["--gpus", "all"] if gpus.devices else []
        devices += [PINNED_MEMORY] if gpus.real else []
        rest = self._rest(image, self.env, self.command)
        return [*devices, *mounts, f"--volume={jit}:{JIT}", *rest]

    def by_hand(self, image: str) -> str:
        """Shell commands that start the image the same way, less the node's kernel cache.

        A secret variable is only named, so Docker takes its value from the user's shell.
        """
        lines, words = [], ["docker run --rm --gpus all", PINNED_MEMORY]
        if self.model:
            fetch = ["hf", "download", self.model, f"--revision={self.revision}"]
            lines.append(shlex.join([*fetch, "--local-dir=model"]))
            words.append(f'--volume="$PWD/model":{shlex.quote(self.model_path)}:ro')
        if not self.check.settings.command:
            words.append(f"--publish={PORT}:{PORT}")
        env = {name: value for name, value in self.env.items() if JIT not in value}
        hidden = [name for name, value in env.items() if secrets_in([f"{name}={value}"])]
        rest = self._rest(image, env, mask_words(self.command), hidden)
        words += [word if word == image else shlex.quote(word) for word in rest]
        return "\n".join([*lines, " ".join(words)])

    @property
    def _words(self) -> list[str]:
        return [*(f"{name}={value}" for name, value in self.env.items()), *self.command]

    def _rest(
        self, image: str, env: dict[str, str], command: Sequence[str], hidden: Sequence[str] = ()
    ) -> list[str]:
        by_name = {*hidden, *self.check.settings.secret_env}
        # The opt-out stays out of `flags`: it changes no figure, so stored ones still hold.
        variables = [
            f"--env={name}" if name in by_name else f"--env={name}={value}"
            for name, value in (NO_USAGE_REPORTS | env).items()
        ]
        program, *arguments = command
        return [*OPTIONS, *variables, f"--entrypoint={program}", image, *arguments]

    def _fill(self, text: str) -> str:
        values = {"model": self.model_path, "name": self.model} if self.model else {}
        return fill(text, port=PORT, gpus=self.check.gpus, cache=JIT, **values)


def read_secret_env(check: CheckPlan, env: Mapping[str, str]) -> dict[str, str]:
    """Takes the values of a check's `secretEnv` from the job's environment."""
    values = {}
    for name, token in check.settings.secret_env.items():
        values[name] = env.get(token_variable(token), "")
        if not values[name]:
            raise UserError(
                f"The check's secretEnv.{name} needs {token_variable(token)}, which is empty in "
                f"this job. Set greenflag:tokens.{token} and run `pulumi up`, or export it by hand."
            )
    return values
