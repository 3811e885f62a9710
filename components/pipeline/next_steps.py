"""What a person does after `pulumi up`, as a stack output."""

from collections.abc import Mapping

import pulumi

from greenflag.components.github.fork import Fork
from greenflag.settings.stack import Settings


def next_steps(settings: Settings, forks: Mapping[str, Fork]) -> list[pulumi.Input[str]]:
    stack = f"--stack {pulumi.get_stack()}"
    steps: list[pulumi.Input[str]] = [f"Confirm that the runners are up: greenflag doctor {stack}"]
    for engine, fork in forks.items():
        branch = settings.engines[engine].release_branch
        if fork.pull_request:
            steps.append(pulumi.Output.concat(f"{engine}: merge ", fork.pull_request))
        guard = f"require the status check {settings.names.of(engine)}"
        if settings.engines[engine].delivery == "commit":
            # A protected branch refuses the commits of `pulumi up` and `pulumi destroy`.
            guard = f"set the engine's delivery to pull-request, run pulumi up, and then {guard}"
        steps.append(
            f"{engine}: push to {branch} and follow the run at {fork.workflow_url}. "
            f"To guard merges, {guard}."
        )
    return [*steps, f"See what has been released: greenflag releases list {stack}"]
