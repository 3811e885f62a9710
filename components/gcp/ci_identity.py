"""The two Google identities of the stack's own CI: one that reads, and one for the main branch."""

from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from greenflag.components.gcp.accounts import AccountChain
from greenflag.components.gcp.federation import Federation, FederationArgs, runs_of
from greenflag.settings.ci import Ci
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.gcp_requirements import DEPLOY_ROLES, PREVIEW_ROLES
from greenflag.stack.workflows.stack_ci import CiNames, Role

QUOTA_VIEWER = "roles/cloudquotas.viewer"


@dataclass(frozen=True)
class Permissions:
    project: tuple[str, ...]
    state: str
    key: str
    condition: str


RIGHTS: dict[Role, Permissions] = {
    # A preview takes no lock and writes nothing to the state.
    "preview": Permissions(
        (*PREVIEW_ROLES, QUOTA_VIEWER),
        "roles/storage.objectViewer",
        "roles/cloudkms.cryptoKeyDecrypter",
        "repository_id",
    ),
    # The reviewer role lets a refresh read the grants on the bucket and the key.
    "deploy": Permissions(
        (*DEPLOY_ROLES, QUOTA_VIEWER, "roles/iam.securityReviewer"),
        "roles/storage.objectAdmin",
        "roles/cloudkms.cryptoKeyEncrypterDecrypter",
        "deploy_job",
    ),
}


@dataclass(frozen=True)
class CiIdentityArgs:
    settings: Settings
    ci: Ci
    repository_id: int


class CiIdentity(pulumi.ComponentResource):
    """Create it after the stack's other service accounts, which share a rate limit with these."""

    def __init__(
        self, name: str, args: CiIdentityArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:CiIdentity", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        settings, ci, own = args.settings, args.ci, CiNames(args.settings.names)

        chain = AccountChain()
        accounts = {
            role: chain.add(
                f"{name}/{role}",
                account_id=own.service_account(role),
                description=f"The {role} jobs of stack {settings.name}",
                opts=child,
            )
            for role in RIGHTS
        }
        federation = Federation(
            name,
            FederationArgs(
                own.names.of("ci"),
                accounts["deploy"].unique_id,
                args.repository_id,
                {"deploy_job": runs_of(own.workflow_path, ci.branch, own.environment)},
            ),
            child,
        )

        for role, rights in RIGHTS.items():
            member, prefix = accounts[role].member, f"{name}/{role}"
            gcp.serviceaccount.IAMMember(
                prefix,
                service_account_id=accounts[role].name,
                role="roles/iam.workloadIdentityUser",
                member=federation.member(rights.condition),
                opts=child,
            )
            gcp.storage.BucketIAMMember(
                prefix, bucket=ci.bucket, role=rights.state, member=member, opts=child
            )
            key = ci.key.removeprefix("gcpkms://")
            gcp.kms.CryptoKeyIAMMember(
                prefix, crypto_key_id=key, role=rights.key, member=member, opts=child
            )
            for each in dict.fromkeys(rights.project):
                gcp.projects.IAMMember(
                    f"{prefix}/{each.removeprefix('roles/')}",
                    project=str(settings.project),
                    role=each,
                    member=member,
                    opts=child,
                )

        self.identity_provider = federation.provider_name
        self.register_outputs({"identityProvider": self.identity_provider})
