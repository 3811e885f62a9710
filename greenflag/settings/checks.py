"""One GPU job of an engine's workflow."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from greenflag.settings.base import Model
from greenflag.settings.values import Amount, EnvName, Name, Positive, Text, one_or_many

Concurrency = Annotated[Positive, Field(le=1024)]
GSM8K_WORDS = {
    **dict.fromkeys(("off", "no", "false", "none"), "off"),
    **dict.fromkeys(("download", "on", "yes", "true"), "download"),
}
"""The ways in which people write a switch. Any other text is a path."""


class Correctness(Model):
    gsm8k: Annotated[
        Text,
        Field(alias="gsm8k"),  # The generated alias would be gsm8K.
        BeforeValidator(lambda value: GSM8K_WORDS.get(str(value).lower(), value)),
    ] = "download"
    """`download` (by pinned hash), `off`, or the path of a file in GSM8K's format on the runner."""
    questions: Annotated[Positive, Field(le=100_000)] | None = None
    """The most questions to ask. By default, all."""
    max_accuracy_loss: Annotated[Amount, Field(gt=0, lt=100)] = 3
    """The loss against the baseline, in points, that a pass must rule out."""
    max_accuracy_drift: Annotated[Amount, Field(gt=0, lt=100)] = 6
    """The same, against `reference`."""
    min_accuracy: Annotated[Amount, Field(le=1)] | None = None
    """An absolute floor for GSM8K, from 0 to 1."""
    max_logprob_shift: Annotated[Amount, Field(gt=0, le=1)] = 0.1
    """The mean share of next-token probability that may move, against the baseline."""


class Speed(Model):
    max_slowdown: Annotated[Amount, Field(gt=0, le=1000)] = 5
    """The slowdown, in percent, that a pass must rule out. TTFT gets twice this, p99 four times."""
    max_drift: Annotated[Amount, Field(gt=0, le=1000)] = 10
    """The same, against `reference`."""
    concurrency: Annotated[
        tuple[Concurrency, ...], Field(min_length=1, max_length=4), BeforeValidator(one_or_many)
    ] = (1, 32)
    """The numbers of simultaneous requests to measure at."""
    input_tokens: Annotated[Positive, Field(ge=8, le=200_000)] = 256
    """The length of each prompt."""
    output_tokens: Annotated[Positive, Field(ge=2, le=16_384)] = 128
    """The length of each reply."""
    round_seconds: Annotated[Amount, Field(le=600)] = 2
    """The least time that a round spends at each concurrency."""
    rounds: Annotated[Positive, Field(ge=2, le=100)] = 12
    """The most rounds for each server start."""
    max_starts: Annotated[Positive, Field(le=20)] = 6
    """The most starts of each image. Evidence that is still unclear then is inconclusive."""


class Check(Model):
    runner: Name
    """The runner that the job uses."""
    name: Name | None = None
    """Names the job. By default it is made from the model and the runner."""
    model: Text | None = None
    """The model to serve, by its name on the model hub."""
    revision: Text | None = None
    """The model's revision. A branch is resolved to a commit at the start of each job."""
    args: tuple[Text, ...] = ()
    """More arguments for the server."""
    env: dict[EnvName, Text] = Field(default_factory=dict)
    """More environment for the server."""
    secret_env: Annotated[dict[EnvName, Name], Field(max_length=20)] = Field(default_factory=dict)
    """Secret environment for the server or `command`: each variable, with the name of its entry in
    `greenflag:tokens`."""
    only: Literal["speed", "correctness"] | None = None
    """Runs one half of the check."""
    chat_only: bool = False
    """Sends every request to the chat route, for a model that rambles without its chat template."""
    command: tuple[Text, ...] | None = None
    """The fork's own test command, run in the image in place of a server."""
    nightly: bool = False
    """Runs each night against the latest release, and not on every push."""
    reference: Text | None = None
    """A release, by tag or digest, that the image is also compared with, to catch slow drift."""
    start_minutes: Annotated[Amount, Field(gt=0, le=600)] = 45
    """The longest that a server may take to become healthy. A cold kernel cache can take 30."""
    command_minutes: Annotated[Amount, Field(gt=0, le=1440)] = 60
    """The longest that `command` may take."""
    timeout_minutes: Annotated[Positive, Field(le=1440)] = 240
    """The longest that the job may take."""
    request_seconds: Annotated[Amount, Field(gt=0, le=3600)] = 300
    """The longest that one request may take."""
    correctness: Correctness = Field(default_factory=Correctness)
    """The data and thresholds of the correctness half."""
    speed: Speed = Field(default_factory=Speed)
    """The load and thresholds of the speed half."""
