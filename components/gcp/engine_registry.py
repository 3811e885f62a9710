"""One engine's repositories, and the identities that its workflow reads and writes them as."""

from dataclasses import dataclass
from typing import get_args

import pulumi
import pulumi_gcp as gcp

from greenflag.components.gcp.accounts import AccountChain
from greenflag.components.gcp.federation import Federation, FederationArgs, runs_of
from greenflag.components.gcp.repositories import (
    Existing,
    cleaned_repository,
    grant,
    releases_repository,
)
from greenflag.names import Identity, Repository
from greenflag.settings.stack import Settings

RIGHTS: dict[Identity, dict[str, str]] = {
    "build": {
        "candidates": "writer",
        "cache": "writer",
        "release-cache": "reader",
        "support": "reader",
    },
    "release-build": {"candidates": "writer", "release-cache": "writer", "support": "reader"},
    # It reads releases too, through the binding that holds all their readers.
    "check": {"candidates": "reader", "cache": "writer"},
    "release": {"candidates": "reader", "cache": "reader", "releases": "writer"},
}
CONDITIONS: dict[Identity, str] = {
    "build": "repository_id",
    "release-build": "release_workflow",
    "check": "repository_id",
    "release": "release_job",
}


@dataclass(frozen=True)
class EngineRegistryArgs:
    settings: Settings
    engine: str
    repository_id: int
    """The fork's id on GitHub."""
    support: gcp.artifactregistry.Repository
    existing: Existing
    accounts: AccountChain


class EngineRegistry(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: EngineRegistryArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:EngineRegistry", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        settings, names = args.settings, args.settings.names

        repositories = {"support": args.support} | {
            kind: _repository(f"{name}/{kind}", kind, args, child) for kind in get_args(Repository)
        }
        accounts = {
            identity: args.accounts.add(
                f"{name}/{identity}",
                account_id=names.service_account(args.engine, identity),
                description=f"The {identity} jobs of {args.engine} in stack {settings.name}",
                opts=child,
            )
            for identity in RIGHTS
        }
        federation = Federation(
            name,
            FederationArgs(
                names.of(args.engine),
                accounts["build"].unique_id,
                args.repository_id,
                _conditions(settings, args.engine),
            ),
            child,
        )

        bindings: list[pulumi.CustomResource] = []
        for identity, account in accounts.items():
            bindings.append(
                gcp.serviceaccount.IAMMember(
                    f"{name}/{identity}",
                    service_account_id=account.name,
                    role="roles/iam.workloadIdentityUser",
                    member=federation.member(CONDITIONS[identity]),
                    opts=child,
                )
            )
            bindings += [
                grant(f"{name}/{identity}/{kind}", repositories[kind], right, account.member, child)
                for kind, right in RIGHTS[identity].items()
            ]
        # One binding for all readers, so that dropping one is an update. Were each a retained
        # resource of its own, a dropped reader would keep its access.
        bindings.append(
            gcp.artifactregistry.RepositoryIamBinding(
                f"{name}/readers",
                location=settings.region,
                repository=repositories["releases"].repository_id,
                role="roles/artifactregistry.reader",
                members=[accounts["check"].member, *settings.releases.readers_of(args.engine)],
                opts=child.merge(pulumi.ResourceOptions(retain_on_delete=True)),
            )
        )

        # It waits for the bindings by URN, which unlike an id is known in a preview.
        urns = [binding.urn for binding in bindings]
        self.identity_provider = pulumi.Output.all(federation.provider_name, *urns).apply(
            lambda values: str(values[0])
        )
        self.register_outputs({"identityProvider": self.identity_provider})


def _repository(
    name: str, kind: Repository, args: EngineRegistryArgs, opts: pulumi.ResourceOptions
) -> gcp.artifactregistry.Repository:
    if kind == "releases":
        return releases_repository(name, args.engine, args.existing, args.settings, opts)
    physical = args.settings.names.repository(args.engine, kind)
    return cleaned_repository(name, physical, kind, args.settings, opts)


def _conditions(settings: Settings, engine: str) -> dict[str, str]:
    workflow = settings.names.workflow_path(engine), settings.engines[engine].release_branch
    return {
        "release_workflow": runs_of(*workflow),
        "release_job": runs_of(*workflow, settings.names.release_environment),
    }
