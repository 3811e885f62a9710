"""Artifact Registry repositories: how long each kind keeps images, and how one is adopted."""

from collections.abc import Collection
from typing import NamedTuple

import pulumi
import pulumi_gcp as gcp

from greenflag.components.gcp.apis import when_active
from greenflag.runtime.steps.build_cache import LATEST as LATEST_BUILD_CACHE
from greenflag.settings.stack import Settings
from greenflag.stack.fleet.gcp_requirements import FIRST_APIS, REGISTRY_API

DAY = 86_400
ALWAYS_KEPT = 10


class Cleanup(NamedTuple):
    """Which versions of a repository's images are deleted."""

    tag_state: str
    days: int
    kept_tag: str | None = None
    """The version with this tag stays, however old it is."""


CLEANUP = {
    "candidates": Cleanup("ANY", 14),
    "cache": Cleanup("ANY", 14),
    # Each change to the kernels adds a tag here. A build whose own tag is gone reads the latest.
    "release-cache": Cleanup("ANY", 30, kept_tag=LATEST_BUILD_CACHE),
    # Pods run the tagged images, however old they are.
    "support": Cleanup("UNTAGGED", 30),
}

Existing = Collection[tuple[str, str]]
"""The name and description of each repository in the region."""


def existing_repositories(settings: Settings, parent: pulumi.Resource) -> Existing:
    """It blocks, because whether a resource is imported must be known before it is registered."""
    opts = pulumi.InvokeOptions(parent=parent)
    try:
        # Listing fails while the API is off, as in a new project. This answer then has no id.
        if not gcp.projects.get_project_service(service=REGISTRY_API, opts=opts).id:
            return ()
        found = when_active(
            lambda: gcp.artifactregistry.get_repositories(location=str(settings.region), opts=opts)
        )
    except Exception as error:  # The SDK has no narrower type for a provider's refusal.
        raise pulumi.RunError(
            f"Cannot read the GCP project {settings.project}: {error}\n"
            "Sign in with `gcloud auth application-default login`, and turn on the first APIs "
            f"with `gcloud services enable {' '.join(FIRST_APIS)}`. `greenflag doctor` names "
            "any missing role."
        ) from None
    return {(each.repository_id, each.description) for each in found.repositories}


def cleaned_repository(
    name: str, repository_id: str, kind: str, settings: Settings, opts: pulumi.ResourceOptions
) -> gcp.artifactregistry.Repository:
    return gcp.artifactregistry.Repository(
        name,
        repository_id=repository_id,
        location=settings.region,
        format="DOCKER",
        cleanup_policy_dry_run=False,
        cleanup_policies=_cleanup_policies(CLEANUP[kind]),
        opts=opts,
    )


def _cleanup_policies(
    cleanup: Cleanup,
) -> "list[gcp.artifactregistry.RepositoryCleanupPolicyArgsDict]":
    """Where a version matches both a DELETE and a KEEP policy, Artifact Registry keeps it."""
    policies: list[gcp.artifactregistry.RepositoryCleanupPolicyArgsDict] = [
        {
            "id": "delete-old",
            "action": "DELETE",
            "condition": {"tag_state": cleanup.tag_state, "older_than": f"{cleanup.days * DAY}s"},
        },
        {
            "id": "keep-newest",
            "action": "KEEP",
            "most_recent_versions": {"keep_count": ALWAYS_KEPT},
        },
    ]
    if cleanup.kept_tag:
        policies.append(
            {
                "id": "keep-tag",
                "action": "KEEP",
                "condition": {"tag_state": "TAGGED", "tag_prefixes": [cleanup.kept_tag]},
            }
        )
    return policies


def releases_repository(
    name: str, engine: str, existing: Existing, settings: Settings, opts: pulumi.ResourceOptions
) -> gcp.artifactregistry.Repository:
    """Outlives the stack. Importing what the state already holds under this id does nothing."""
    repository_id = settings.names.repository(engine, "releases")
    # Marks it as this stack's, so never reword it. Anyone else's fails as a name that is taken.
    description = f"Releases of engine {engine} in greenflag stack {settings.name}"
    path = f"projects/{settings.project}/locations/{settings.region}/repositories/{repository_id}"
    lasting = pulumi.ResourceOptions(
        retain_on_delete=True,
        import_=path if (repository_id, description) in existing else None,
        # CLI 3.125 refuses an import with any difference. The provider reads no label back as its
        # own, so its attribution label and the user's default labels would each be one.
        ignore_changes=["pulumiLabels", "effectiveLabels"],
    )
    return gcp.artifactregistry.Repository(
        name,
        repository_id=repository_id,
        location=settings.region,
        format="DOCKER",
        description=description,
        docker_config={"immutable_tags": True},
        opts=opts.merge(lasting),
    )


def grant(
    name: str,
    repository: gcp.artifactregistry.Repository,
    right: str,
    member: pulumi.Input[str],
    opts: pulumi.ResourceOptions,
) -> gcp.artifactregistry.RepositoryIamMember:
    return gcp.artifactregistry.RepositoryIamMember(
        name,
        location=repository.location,
        repository=repository.repository_id,
        role=f"roles/artifactregistry.{right}",
        member=member,
        opts=opts,
    )
