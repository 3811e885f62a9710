"""Rewrites `docker run --gpus` to use this pod's GPUs. The `docker` script calls it for that flag.

dockerd refuses the flag without NVIDIA's hook, and with the hook would hand out the whole node.
"""

import csv
import os
import signal
import sys

from greenflag.contract.environment import GPU_ALLOCATION
from greenflag.errors import UserError
from greenflag.runtime.pod.gpu_allocation import GPUS_VARIABLE, RUNTIME, GpuAllocation

DOCKER = "/usr/bin/docker"
DOCKER_ERROR_CODE = 125
"""Docker's exit code for an error of its own, as opposed to the container's."""

# Options of `docker` and of `docker run` that take no value. All others take the next argument.
SHORT_SWITCHES = "DdiPqt"
SWITCHES = {
    *("--debug", "--detach", "--disable-content-trust", "--help", "--init", "--interactive"),
    *("--no-healthcheck", "--oom-kill-disable", "--privileged", "--publish-all", "--quiet"),
    *("--read-only", "--rm", "--sig-proxy", "--tls", "--tlsverify", "--tty", "--use-api-socket"),
}


def rewrite(argv: list[str], allocation: GpuAllocation) -> list[str]:
    """Replaces `--gpus` in a `run` or `create` command with the pod's runtime and devices.

    Other commands stay as they are, and so does everything after the image's name.
    """
    options, rest = _split(argv)
    for command in (["run"], ["create"], ["container", "run"], ["container", "create"]):
        if rest[: len(command)] == command:
            break
    else:
        return argv
    head = argv[: len(argv) - len(rest) + len(command)]
    options, rest = _split(argv[len(head) :])
    asked = [option for option in options if option[0].partition("=")[0] == "--gpus"]
    if not asked:
        return argv
    if allocation.problem:
        raise UserError(allocation.problem)
    requests = ["=".join(option).removeprefix("--gpus=") for option in asked]
    chosen = {
        node: None for request in requests for node in _choose(request, list(allocation.gpus))
    }
    kept = [word for option in options if option not in asked for word in option]
    added = [f"--runtime={RUNTIME}", f"--env={GPUS_VARIABLE}={','.join(chosen)}"]
    if allocation.host_ipc:
        added.append("--ipc=host")
    return [*head, *kept, *added, *rest]


def _split(argv: list[str]) -> tuple[list[list[str]], list[str]]:
    """Returns the leading options, each with its value, and the arguments after them."""
    options = []
    while argv and argv[0].startswith("-") and argv[0] not in ("-", "--"):
        word = argv[0]
        if word.startswith("--"):
            takes_value = "=" not in word and word not in SWITCHES
        else:
            takes_value = len(word[1:].lstrip(SHORT_SWITCHES)) == 1
        length = 2 if takes_value else 1
        options.append(argv[:length])
        argv = argv[length:]
    return options, argv


def _choose(request: str, gpus: list[str]) -> list[str]:
    """Returns the GPUs that `all`, `2`, `count=2` or `"device=0,2"` selects among the pod's."""
    parts = [field.partition("=") for row in csv.reader(request.split()) for field in row]
    fields = dict((key, value) if equals else ("count", key) for key, equals, value in parts)
    by_index = {str(index): gpu for index, gpu in enumerate(gpus)}
    is_well_formed = bool(parts) and len(fields) == len(parts)
    count = fields.get("count", "1") if is_well_formed else None
    if "device" in fields:
        indexes = fields["device"].split(",")
        if "count" not in fields and set(indexes) <= set(by_index):
            return [by_index[index] for index in indexes]
    elif count in ("all", "-1"):
        return gpus
    elif count and count in map(str, range(1, len(gpus) + 1)):
        return gpus[: int(count)]
    raise UserError(
        f"--gpus {request} cannot be met: this pod has {len(gpus)} GPUs. "
        f"Give all, a count, or '\"device=0,1\"' with indexes from 0 to {len(gpus) - 1}."
    )


def main() -> None:
    try:
        argv = rewrite(sys.argv[1:], GpuAllocation.read(GPU_ALLOCATION))
    except UserError as error:
        print(f"docker: {error}", file=sys.stderr)
        sys.exit(DOCKER_ERROR_CODE)
    # Python ignores SIGPIPE, and an ignored signal would stay so in Docker.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(DOCKER, ["docker", *argv])


if __name__ == "__main__":
    main()
