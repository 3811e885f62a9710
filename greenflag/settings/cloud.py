"""The stack's own GKE cluster, and who may read or hear from its project."""

from pydantic import Field

from greenflag.settings.base import Model, Name


class Cluster(Model):
    protect: bool = True
    """Refuses to delete or replace the cluster."""


class Alerts(Model):
    emails: tuple[str, ...] = ()
    """Addresses that alerts go to."""


class Releases(Model):
    readers: dict[Name, tuple[str, ...]] = Field(default_factory=dict)
    """Who may pull releases: IAM members such as `group:fde@example.com`, by engine or `all`."""
