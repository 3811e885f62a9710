"""Keyless sign-in for the Actions runs of one GitHub repository, trusted by its numeric id."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi
import pulumi_gcp as gcp

from greenflag.names import fit

ISSUER = "https://token.actions.githubusercontent.com"
SUFFIX_DIGITS = 8
MAX_POOL_ID = 32

# GitHub's own `sub` holds the repository and branch names, and can pass Google's 127 bytes.
SUBJECT = "assertion.repository_id + ':' + assertion.run_id + ':' + assertion.run_attempt"


def cel_text(text: str) -> str:
    """A CEL literal that stands for `text`, whatever it holds. CEL has all of JSON's escapes."""
    return json.dumps(text, ensure_ascii=False)


def runs_of(workflow_path: str, branch: str, environment: str | None = None) -> str:
    """The CEL test for the jobs of one workflow file on one branch, and in one environment."""
    ref = f"refs/heads/{branch}"
    tests = [
        f"assertion.ref == {cel_text(ref)}",
        # The repository's name comes from the token, so it still matches after a rename.
        f"assertion.workflow_ref == assertion.repository + {cel_text(f'/{workflow_path}@{ref}')}",
    ]
    if environment:
        tests += ["'environment' in assertion", f"assertion.environment == {cel_text(environment)}"]
    return " && ".join(tests)


@dataclass(frozen=True)
class FederationArgs:
    name: str
    seed: pulumi.Input[str]
    """The unique id of a service account that is created and deleted with this component.

    A deleted pool blocks its id for 30 days, and this makes the id new at each creation.
    """
    repository_id: int
    conditions: Mapping[str, str] = field(default_factory=dict)
    """CEL tests on the token's claims, each under a name of lower-case letters and underscores."""


class Federation(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: FederationArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:Federation", name, None, opts)
        child = pulumi.ResourceOptions(parent=self)
        prefix = fit(args.name, MAX_POOL_ID - SUFFIX_DIGITS - 1)

        self._repository_id = args.repository_id
        self._pool = gcp.iam.WorkloadIdentityPool(
            name,
            workload_identity_pool_id=pulumi.Output.from_input(args.seed).apply(
                lambda seed: f"{prefix}-{seed[-SUFFIX_DIGITS:]}"
            ),
            opts=child,
        )
        provider = gcp.iam.WorkloadIdentityPoolProvider(
            name,
            workload_identity_pool_id=self._pool.workload_identity_pool_id,
            workload_identity_pool_provider_id="github",
            oidc={"issuer_uri": ISSUER},
            attribute_condition=f"assertion.repository_id == '{args.repository_id}'",
            # A binding can match one attribute only, so each holds a test and the repository.
            attribute_mapping={
                "google.subject": SUBJECT,
                "attribute.repository_id": "assertion.repository_id",
                **{
                    f"attribute.{key}": f"({test}) ? assertion.repository_id : 'no'"
                    for key, test in args.conditions.items()
                },
            },
            opts=child,
        )

        self.provider_name = provider.name
        self.register_outputs({"providerName": self.provider_name})

    def member(self, condition: str = "repository_id") -> pulumi.Output[str]:
        """The IAM member for the runs that meet a condition. By default, for every run."""
        return pulumi.Output.format(
            "principalSet://iam.googleapis.com/{0}/attribute.{1}/{2}",
            self._pool.name,
            condition,
            self._repository_id,
        )
