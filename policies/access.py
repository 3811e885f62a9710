"""The rules for IAM grants, service account keys and Artifact Registry repositories."""

import json
import re
from collections.abc import Iterator

from greenflag.audit.model import Resource, items, known, peek
from greenflag.audit.tokens import REPOSITORY_TYPE
from greenflag.policies.rule import ResourceRule, StackInputs

KEY_TYPES = ("gcp:serviceaccount/key:key", "gcp:storage/hmackey:hmackey")
PRIMITIVE_ROLES = re.compile(r"roles/(owner|editor|viewer|admin|writer|reader)")
EVERYONE = ("allUsers", "allAuthenticatedUsers")
RELEASES = re.compile(r"(.*[-_])?(release|releases([-_](?!cache|candidates|support|release).*)?)")


def grants(resource: Resource) -> Iterator[tuple[str, str | None]]:
    """Yields each role and member that an IAM resource grants. An unknown member is None."""
    props = resource.props
    if not re.fullmatch(r"gcp:.*iam(member|binding|policy)", resource.type, re.IGNORECASE):
        return
    bindings = [props]
    if data := known(props, "policyData"):
        try:
            bindings = items(json.loads(data), "bindings")
        except ValueError:
            return  # The provider refuses it.
    for binding in bindings:
        for member in items(binding, "members") or [known(binding, "member")]:
            yield str(binding.get("role")), member


def no_keys(resource: Resource, stack: StackInputs) -> Iterator[str]:
    if resource.type.lower() in KEY_TYPES:
        yield "This key never expires, and it is stored in state. Use workload identity federation."


def no_primitive_roles(resource: Resource, stack: StackInputs) -> Iterator[str]:
    for role, member in grants(resource):
        if PRIMITIVE_ROLES.fullmatch(role):
            yield (
                f"It grants {role}, which spans every service, to {member or 'a new account'}. "
                "Grant the predefined roles of the services that it needs."
            )


def no_public_registry(resource: Resource, stack: StackInputs) -> Iterator[str]:
    for role, member in grants(resource):
        if member in EVERYONE and "artifactregistry" in resource.type + role:
            yield f"It grants {role} to {member}, so anyone can pull. Name the readers."


def immutable_releases(resource: Resource, stack: StackInputs) -> Iterator[str]:
    """Refuses a Docker repository that is named for releases and has mutable tags."""
    props = resource.props
    name = str(known(props, "repositoryId"))
    if (
        resource.type == REPOSITORY_TYPE
        and str(props.get("format")).upper() == "DOCKER"
        and known(props, "mode") in (None, "STANDARD_REPOSITORY")
        and (RELEASES.fullmatch(name) or RELEASES.fullmatch(resource.name))
        and not peek(props, "dockerConfig", "immutableTags")
    ):
        yield "Its tags can be moved after a release. Set dockerConfig.immutableTags."


RULES = (
    ResourceRule("no-service-account-keys", "No service account may have a key.", no_keys),
    ResourceRule("no-primitive-roles", "No one may get a primitive role.", no_primitive_roles),
    ResourceRule("no-public-registry", "No registry may be public.", no_public_registry),
    ResourceRule("immutable-releases", "Release tags must never move.", immutable_releases),
)
