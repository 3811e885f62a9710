"""The images that `pulumi up` builds: the runner, its sidecar, and engines' base images."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pulumi
import pulumi_docker as docker

from greenflag.settings.stack import Settings
from greenflag.stack.images.staging import RUNNER_BASE, Name, stage

TOKEN_USER = "oauth2accesstoken"
CONTEXTS = PurePosixPath(".greenflag/stack/images")
"""Relative to the project, since the path is an input and would differ between machines."""


@dataclass(frozen=True)
class ImagesArgs:
    settings: Settings
    password: pulumi.Input[str] | None
    """The registry's password or access token. Without one, Docker's own login is used."""


class Images(pulumi.ComponentResource):
    """Each attribute is an address by digest."""

    runner: pulumi.Output[str]
    dind: pulumi.Output[str]
    bases: dict[str, pulumi.Output[str]]
    """By engine."""

    def __init__(
        self, name: str, args: ImagesArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Images", name, None, opts)
        settings = args.settings
        # The provider leaves the password out of its diff and contacts no registry on refresh, so
        # a new token rebuilds nothing. ignore_changes would have it push with an expired one.
        login = docker.RegistryArgs(server=settings.registry_url.partition("/")[0])
        if args.password is not None:
            login.username = settings.registry.username if settings.registry else TOKEN_USER
            login.password = pulumi.Output.secret(args.password)
        # Older CLIs do not pass a component's dependencies on to its children.
        child = pulumi.ResourceOptions(parent=self, depends_on=opts.depends_on if opts else None)

        def build(
            image: str, context: PurePosixPath, dockerfile: str, arguments: dict[str, str]
        ) -> pulumi.Output[str]:
            return docker.Image(
                f"{name}-{image}",
                image_name=f"{settings.registry_url}/{settings.names.support_repository}/{image}",
                build=docker.DockerBuildArgs(
                    context=str(context),
                    dockerfile=str(context / dockerfile),
                    args=arguments or None,
                    platform="linux/amd64",
                ),
                registry=login,
                opts=child,
            ).repo_digest

        def build_ours(image: Name, arguments: dict[str, str]) -> pulumi.Output[str]:
            stage(image, Path(CONTEXTS / image))
            return build(image, CONTEXTS / image, "Dockerfile", arguments)

        self.runner = build_ours("runner", {"BASE": f"{RUNNER_BASE}:{settings.runner_version}"})
        self.dind = build_ours("dind", {})
        self.bases = {
            key: build(f"base-{key}", PurePosixPath(base.context), base.dockerfile, base.build_args)
            for key, engine in sorted(settings.engines.items())
            if (base := engine.base_image)
        }
        self.register_outputs({"runner": self.runner, "dind": self.dind, "bases": self.bases})
