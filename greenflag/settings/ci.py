"""The CI of the stack's own repository."""

from greenflag.settings.base import Model, Repository


class Ci(Model):
    repository: Repository
    """The private repository that holds this Pulumi project."""
    branch: str = "main"
    """The branch whose merges are deployed."""
