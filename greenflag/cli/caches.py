"""`greenflag caches`: the Docker stores, weights and JIT kernels on a stack's nodes."""

import json
import time
from pathlib import Path

import click

from greenflag.cli.options import stack_options
from greenflag.cli.stack import select_stack, settings_of
from greenflag.clients.pulumi_cli.project import Project
from greenflag.clients.pulumi_cli.stack import PulumiStack
from greenflag.commands.kubectl import KubectlError, kubectl_for
from greenflag.contract.environment import RESET
from greenflag.stack.fleet.topology import topology
from greenflag.stack.manifests.context import reset_marker


@click.group("caches")
def command() -> None:
    """The Docker stores, weights and JIT kernels on a stack's nodes."""


@command.command()
@stack_options
def reset(stack: str | None, config_file: Path | None) -> None:
    """Have every later job start with empty caches. Running jobs keep theirs."""
    project = Project.around(Path.cwd())
    stack = select_stack(project, stack, config_file)
    settings = settings_of(stack, config_file)
    click.echo(f"Resetting the caches of stack {stack}")
    kubeconfig = None
    if settings.gke_pools:
        kubeconfig = PulumiStack(project.root, stack).outputs().get("kubeconfig")
    marker = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": reset_marker(settings.names)},
        "data": {RESET.name: str(int(time.time()))},
    }
    failures = []
    for spec in topology(settings):
        try:
            with kubectl_for(spec, kubeconfig) as kubectl:
                kubectl.run("apply", "--filename=-", stdin=json.dumps(marker))
        except KubectlError as error:
            failures.append(f"The caches of {spec.name} were not reset: {error}")
        else:
            click.echo(f"Reset {spec.name}. Runners that are already up notice within two minutes.")
    if failures:
        raise KubectlError("\n".join(failures))
