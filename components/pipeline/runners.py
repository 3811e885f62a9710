"""Declares the support images and the runners of a stack from its settings."""

from collections.abc import Mapping

import pulumi

from greenflag.components.gcp.cloud import GoogleCloud
from greenflag.components.github.runner_group import RunnerGroup, RunnerGroupArgs
from greenflag.components.images import Images, ImagesArgs
from greenflag.components.kubernetes.runners import Runners, RunnersArgs
from greenflag.components.pipeline.secrets import Secrets
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.topology import topology


def declare_runners(
    parent: pulumi.Resource,
    prefix: str,
    settings: Settings,
    secrets: Secrets,
    repository_ids: Mapping[str, int],
    cloud: GoogleCloud | None,
) -> tuple[Images, list[pulumi.Resource]]:
    """Returns the images, and the resources that must exist before a first job is queued."""

    def child(*after: pulumi.Resource) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=parent, depends_on=list(after))

    password = secrets.registry_password
    if cloud and not settings.registry:
        password = cloud.registry_login
    images = Images(
        f"{prefix}-images",
        ImagesArgs(settings, password),
        child(*(cloud.support_repository if cloud else ())),
    )
    runners: list[pulumi.Resource] = []
    for namespace, sets in topology(settings).items():
        name = f"{prefix}-{namespace.name}"
        group = RunnerGroup(name, RunnerGroupArgs(settings, namespace, repository_ids), child())
        own = None if namespace.context else cloud
        args = RunnersArgs(
            settings,
            secrets,
            namespace,
            sets,
            images.runner,
            images.dind,
            group.name,
            group.id,
            own.kubeconfig if own else None,
        )
        runners.append(Runners(name, args, child(*(own.node_pools if own else ()))))
    return images, runners
