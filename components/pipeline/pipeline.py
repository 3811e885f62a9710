"""The whole pipeline: cloud, images, runners and forks, in the order that a first job needs."""

from dataclasses import dataclass
from typing import Any

import pulumi

from greenflag.components.gcp.cloud import GoogleCloud, GoogleCloudArgs
from greenflag.components.github.fork import Fork, ForkArgs
from greenflag.components.github.preflight import preflight
from greenflag.components.github.stack_ci import StackCi, StackCiArgs
from greenflag.components.pipeline.guards import refuse_partial_excess
from greenflag.components.pipeline.next_steps import next_steps
from greenflag.components.pipeline.runners import declare_runners
from greenflag.components.pipeline.secrets import Secrets, load_config
from greenflag.errors import GreenflagError
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.footprint import footprint
from greenflag.stack.validation.preflight import PreflightResult
from greenflag.stack.validation.warnings import warnings


@dataclass(frozen=True)
class PipelineArgs:
    settings: Settings
    secrets: Secrets
    github: PreflightResult

    @classmethod
    def from_config(cls, opts: pulumi.ResourceOptions | None = None) -> "PipelineArgs":
        """The stack's own settings. Any problem in them ends the program, with no traceback."""
        try:
            settings, secrets = load_config()
            return cls(settings, secrets, preflight(settings, opts))
        except GreenflagError as error:
            raise pulumi.RunError(str(error)) from None


class Pipeline(pulumi.ComponentResource):
    outputs: dict[str, Any]
    """For the program to export."""

    def __init__(
        self,
        name: str,
        args: PipelineArgs | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        # Before the component itself, so that refused settings leave nothing in the state.
        self._args = args = args or PipelineArgs.from_config(opts)
        refuse_partial_excess(args.settings)
        super().__init__("greenflag:index:Pipeline", name, None, opts)
        self._prefix = name
        settings = args.settings
        for key, message in warnings(settings):
            pulumi.warn(f"{key}: {message}")

        self._cloud = cloud = self._google_cloud() if settings.gke_pools else None
        self._images, runners = declare_runners(
            self, name, settings, args.secrets, args.github.repository_ids, cloud
        )
        forks = {engine: self._fork(engine, runners) for engine in sorted(settings.engines)}
        ci = self._stack_ci()

        self.outputs = {
            "nextSteps": [*next_steps(settings, forks), *(ci.next_steps if ci else ())],
            "workflows": {engine: fork.workflow_url for engine, fork in forks.items()},
            "releases": {
                engine: settings.names.image(settings.registry_url, engine, "releases")
                for engine in forks
            },
            "runnerLabels": {runner: settings.label(runner) for runner in sorted(settings.runners)},
            "footprint": footprint(settings).record(),
            **({"kubeconfig": cloud.kubeconfig, "dashboard": cloud.dashboard_url} if cloud else {}),
        }
        self.register_outputs(self.outputs)

    def _google_cloud(self) -> GoogleCloud:
        args = GoogleCloudArgs(self._args.settings, self._args.github.repository_ids)
        return GoogleCloud(f"{self._prefix}-gcp", args, self._child())

    def _fork(self, engine: str, runners: list[pulumi.Resource]) -> Fork:
        args = ForkArgs(
            self._args.settings,
            engine,
            self._args.secrets,
            self._images.runner,
            self._images.bases.get(engine),
            self._cloud.identity_providers.get(engine) if self._cloud else None,
            after=runners,
        )
        return Fork(f"{self._prefix}-{engine}", args, self._child())

    def _stack_ci(self) -> StackCi | None:
        settings, repository_id = self._args.settings, self._args.github.ci_repository_id
        if not settings.ci or not repository_id:
            return None
        args = StackCiArgs(settings, settings.ci, repository_id)
        after = [self._cloud.last_account] if self._cloud else []
        return StackCi(f"{self._prefix}-stack-ci", args, self._child(*after))

    def _child(self, *after: pulumi.Resource) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, depends_on=list(after))
