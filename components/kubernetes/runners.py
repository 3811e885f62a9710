"""Everything that one site needs in its cluster to run jobs."""

from dataclasses import dataclass

import pulumi
import pulumi_kubernetes as kubernetes

from greenflag.components.pipeline.secrets import Secrets
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.topology import RunnerNamespace, RunnerSetSpec
from greenflag.stack.manifests import cleaners, deployments, namespace, scale_sets
from greenflag.stack.manifests.context import Manifest, ManifestContext
from greenflag.stack.manifests.pod import GRACE_SECONDS

REMOVAL_SECONDS = 1800
"""How long a plain object's deletion may take. After a timeout, the same command tries again."""
CONTROLLER_SECONDS = 900
"""Helm's timeout for the controller, whose failed install shows only when this time is up."""
SCALE_SET_SECONDS = GRACE_SECONDS + REMOVAL_SECONDS
"""Helm's timeout for a scale set, which is longer than any job that the settings allow.

An uninstall waits for running jobs. If it times out, Helm forgets the release all the same, and
every later attempt fails. An install never waits, since the chart has no workload and no hook.
"""


@dataclass(frozen=True)
class RunnersArgs:
    settings: Settings
    secrets: Secrets
    site: RunnerNamespace
    sets: list[RunnerSetSpec]
    runner_image: pulumi.Input[str]
    dind_image: pulumi.Input[str]
    group_name: pulumi.Input[str]
    group_id: pulumi.Input[str]
    kubeconfig: pulumi.Input[str] | None = None
    """For the stack's own cluster. Without it, the caller's Kubernetes provider is used if there
    is one, and else the site's context in the user's kubeconfig."""


class Runners(pulumi.ComponentResource):
    """`opts.depends_on` should hold the node pools. Every object here is ordered after it."""

    def __init__(
        self, name: str, args: RunnersArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Runners", name, None, opts)
        self._prefix = name
        self._after = pulumi.ResourceOptions(depends_on=opts.depends_on if opts else None)
        self._cluster = self._provider_for(args)
        plan = ManifestContext(
            args.settings,
            args.site,
            args.sets,
            args.runner_image,
            args.dind_image,
            args.group_name,
            args.group_id,
        )
        ground = self._ground(plan, args.secrets)
        if plan.in_mode("scale-set"):
            self._scale_sets(plan, ground)
        if plan.in_mode("deployment"):
            self._deployments(plan, args.secrets, ground)
        self.register_outputs({"labels": [runners.label for runners in args.sets]})

    def _provider_for(self, args: RunnersArgs) -> pulumi.ProviderResource:
        context = args.site.context
        kubeconfig = None if context else args.kubeconfig
        given = self.get_provider("kubernetes:core/v1:Pod")
        if given and kubeconfig is None:
            _refuse_several_clusters(args.settings)
            return given
        if kubeconfig is None and not context:
            # An unconfigured provider would deploy to whichever context is the current one.
            raise pulumi.RunError(
                f"Runners {self._prefix} has no cluster. Give it `kubeconfig`, or a Kubernetes "
                "provider in its resource options."
            )
        return kubernetes.Provider(
            self._prefix,
            # Given None, the SDK would store this machine's KUBECONFIG path in the state.
            kubeconfig=pulumi.Output.from_input(kubeconfig),
            context=context,
            # A rotated key then updates its Secret, which is never absent.
            enable_secret_mutable=True,
            opts=pulumi.ResourceOptions(parent=self),
        )

    def _ground(self, plan: ManifestContext, secrets: Secrets) -> list[pulumi.Resource]:
        if plan.host:
            home = self._declare([namespace.admission_test(plan.settings, plan.host)], [])
        else:
            home = self._declare([namespace.namespace(plan)], [])
        registry, login = plan.settings.registry, None
        if registry and secrets.registry_password:
            login = secrets.registry_password.apply(lambda p: namespace.docker_config(registry, p))
        objects = [
            namespace.app_secret(plan, secrets.github_app_key),
            namespace.no_inbound(plan),
            *namespace.pull_secret(plan, login),
            *namespace.gpu_quota(plan),
            *namespace.pool_preferences(plan),
        ]
        ground = self._declare(objects, home)
        # Runners depend on the cleaners, so at a destroy the caches go after the last job.
        return [*ground, *self._declare(cleaners.cache_cleaners(plan), ground)]

    def _scale_sets(self, plan: ManifestContext, ground: list[pulumi.Resource]) -> None:
        name, values = scale_sets.controller_name(plan), scale_sets.controller_values(plan)
        chart = scale_sets.CONTROLLER_CHART
        controller = self._release(plan, name, chart, values, CONTROLLER_SECONDS, ground)
        self._declare(scale_sets.listener_scraping(plan), [controller])
        # The controller brings the CRDs, and alone can clear a scale set's finalizers. For that it
        # needs the App's Secret, the runner group and a node, so all of them outlast the set.
        for runners in plan.in_mode("scale-set"):
            chart, values = scale_sets.SCALE_SET_CHART, scale_sets.scale_set_values(plan, runners)
            scale_set = self._release(
                plan, runners.label, chart, values, SCALE_SET_SECONDS, [controller]
            )
            self._await_registration(scale_sets.registration(plan, runners), scale_set)
            self._declare(scale_sets.warm_hours(plan, runners), [scale_set])

    def _await_registration(self, patch: Manifest, scale_set: pulumi.Resource) -> None:
        options = self._options([scale_set])
        # Helm deletes the object. Undoing a patch of one that is gone would create it again.
        options.retain_on_delete = True
        token = f"kubernetes:{patch['apiVersion']}:{patch['kind']}Patch"
        pulumi.CustomResource(token, f"{self._prefix}-{patch['metadata']['name']}", patch, options)

    def _deployments(
        self, plan: ManifestContext, secrets: Secrets, ground: list[pulumi.Resource]
    ) -> None:
        key = secrets.github_app_key.apply(deployments.seal_key)
        access = self._declare(deployments.broker_access(plan, key), ground)
        # The broker outlasts the runners, so that it can take them off GitHub's list. It also
        # starts first, and so holds a node for the trusted pods before builders take them all.
        broker = self._declare([deployments.broker(plan)], access)
        self._declare([deployments.deployment(plan, r) for r in plan.in_mode("deployment")], broker)

    def _declare(
        self, manifests: list[Manifest], needs: list[pulumi.Resource]
    ) -> list[pulumi.Resource]:
        """The SDK's classes send the same tokens and properties, but are slow to import."""
        resources: list[pulumi.Resource] = []
        for manifest in manifests:
            api, kind = manifest["apiVersion"], manifest["kind"]
            token = f"kubernetes:{'core/v1' if api == 'v1' else api}:{kind}"
            name = f"{self._prefix}-{manifest['metadata']['name']}"
            # An account with no right to `bind` can only bind a role that already exists.
            options = self._options([*needs, *resources] if kind == "RoleBinding" else needs)
            if kind == "Secret":
                options.additional_secret_outputs = ["data", "stringData"]
            resources.append(pulumi.CustomResource(token, name, manifest, options))
        return resources

    def _release(
        self,
        plan: ManifestContext,
        name: str,
        chart: str,
        values: Manifest,
        timeout: int,
        needs: list[pulumi.Resource],
    ) -> pulumi.Resource:
        return kubernetes.helm.v3.Release(
            f"{self._prefix}-{name}",
            name=name,
            namespace=plan.site.namespace,
            chart=chart,
            version=scale_sets.CHART_VERSION,
            values=values,
            max_history=3,
            # The provider gives Helm this input, and ignores `custom_timeouts`.
            timeout=timeout,
            opts=self._options(needs),
        )

    def _options(self, needs: list[pulumi.Resource]) -> pulumi.ResourceOptions:
        # Older CLIs do not pass a component's dependencies on to its children. And names are
        # fixed, so a replacement cannot stand beside the original.
        return self._after.merge(
            pulumi.ResourceOptions(
                parent=self,
                provider=self._cluster,
                depends_on=needs,
                delete_before_replace=True,
                custom_timeouts=pulumi.CustomTimeouts(delete=f"{REMOVAL_SECONDS}s"),
            )
        )


def _refuse_several_clusters(settings: Settings) -> None:
    """Every site inherits a provider given to the pipeline, and would land in its one cluster."""
    contexts = sorted({pool.context for pool in settings.existing_pools.values()})
    if len(contexts) > 1:
        raise pulumi.RunError(
            f"One Kubernetes provider was given, but the pools are in several clusters: "
            f"{', '.join(contexts)}. Remove the provider, so that each is reached by its context."
        )
