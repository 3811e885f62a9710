"""The stack's Artifact Registry: the support images' repository, and each engine's own."""

from collections.abc import Mapping
from dataclasses import dataclass

import pulumi

from greenflag.components.gcp.accounts import AccountChain
from greenflag.components.gcp.engine_registry import EngineRegistry, EngineRegistryArgs
from greenflag.components.gcp.repositories import cleaned_repository, existing_repositories, grant
from greenflag.settings.stack import Settings


@dataclass(frozen=True)
class RegistryArgs:
    settings: Settings
    repository_ids: Mapping[str, int]
    """The id on GitHub of each engine's fork."""
    nodes: pulumi.Input[str]
    """The IAM member that the cluster's nodes pull images as."""
    accounts: AccountChain


class Registry(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: RegistryArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Registry", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        settings = args.settings
        existing = existing_repositories(settings, self)

        support = cleaned_repository(
            f"{name}/support", settings.names.support_repository, "support", settings, child
        )
        # A privileged job can act as its node, so nodes read nothing else.
        self.support = [support, grant(f"{name}/nodes", support, "reader", args.nodes, child)]

        self.identity_providers = {
            engine: EngineRegistry(
                f"{name}/{engine}",
                EngineRegistryArgs(
                    settings, engine, args.repository_ids[engine], support, existing, args.accounts
                ),
                child,
            ).identity_provider
            for engine in sorted(settings.engines)
        }
        self.register_outputs({"identityProviders": self.identity_providers})
