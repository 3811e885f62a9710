"""Artifact Registry repositories: how long each kind keeps images, and how one is adopted."""

from collections.abc import Collection

import pulumi
import pulumi_gcp as gcp

from greenflag.fleet.google import FIRST_APIS, REGISTRY_API
from greenflag.settings.stack import Settings

DAY = 86_400
ALWAYS_KEPT = 10

CLEANUP = {
    "candidates": ("ANY", 14),
    "cache": ("ANY", 14),
    # What is tagged in these two is in use, however old it is.
    "release-cache": ("UNTAGGED", 7),
    "support": ("UNTAGGED", 30),
}
"""By kind: which versions are deleted, and after how many days."""

Existing = Collection[tuple[str, str]]
"""The name and description of each repository in the region."""


def existing_repositories(settings: Settings, parent: pulumi.Resource) -> Existing:
    """It blocks, because whether a resource is imported must be known before it is registered."""
    opts = pulumi.InvokeOptions(parent=parent)
    try:
        # Listing fails while the API is off, as in a new project. This answer then has no id.
        if not gcp.projects.get_project_service(service=REGISTRY_API, opts=opts).id:
            return ()
        found = gcp.artifactregistry.get_repositories(location=str(settings.region), opts=opts)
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
    tag_state, days = CLEANUP[kind]
    return gcp.artifactregistry.Repository(
        name,
        repository_id=repository_id,
        location=settings.region,
        format="DOCKER",
        cleanup_policy_dry_run=False,
        cleanup_policies=[
            {
                "id": "delete-old",
                "action": "DELETE",
                "condition": {"tag_state": tag_state, "older_than": f"{days * DAY}s"},
            },
            {
                "id": "keep-newest",
                "action": "KEEP",
                "most_recent_versions": {"keep_count": ALWAYS_KEPT},
            },
        ],
        opts=opts,
    )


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
