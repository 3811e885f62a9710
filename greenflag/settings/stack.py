"""The whole of a stack's settings."""

from typing import Annotated

from pydantic import Field

from greenflag.names import Names
from greenflag.settings.base import Model
from greenflag.settings.ci import Ci
from greenflag.settings.cloud import Alerts, Cluster, Releases
from greenflag.settings.engines import Engine
from greenflag.settings.limits import Limits
from greenflag.settings.pools import ExistingPool, GkePool, Pool
from greenflag.settings.prices import Prices
from greenflag.settings.runners import Builders, Runner
from greenflag.settings.values import Name, Positive
from greenflag.settings.waivers import Waiver


class GitHubApp(Model):
    id: Positive
    """The App's id."""
    installation_id: Positive
    """The id of its installation in `github:owner`."""


class Registry(Model):
    url: Annotated[str, Field(pattern=r"^[a-z0-9.-]+(:\d+)?(/[a-z0-9]+([._-]+[a-z0-9]+)*)*$")]
    """Host and path, in lower case and without a scheme, such as `registry.example.com/acme`."""
    username: Annotated[str, Field(min_length=1)]
    """The account whose password is the secret `greenflag:registryPassword`."""


class Settings(Model):
    """The keys under `greenflag:`, and the three that are read from the providers' settings."""

    name: Name
    """Sets this stack's names apart from those of others. By default the Pulumi stack's name."""
    owner: Annotated[str, Field(alias="github:owner", pattern=r"^[A-Za-z0-9_-]{1,39}$")]
    """The GitHub organisation's name, as in its URL."""
    project: Annotated[str | None, Field(alias="gcp:project")] = None
    """The GCP project id. Needed with a GKE pool."""
    region: Annotated[str | None, Field(alias="gcp:region")] = None
    """The GCP region. Needed with a GKE pool."""
    github_app: GitHubApp
    """The App that registers runners. It is not the provisioning credential."""
    pools: dict[Name, Pool]
    """GPU nodes, by name."""
    runners: dict[Name, Runner]
    """GPU runners, by name."""
    engines: dict[Name, Engine]
    """Forks, by name."""
    limits: Limits
    """What the stack may use at peak."""
    runner_version: Annotated[str, Field(pattern=r"^\d+\.\d+\.\d+$")] = "2.339.1"
    """The version of GitHub's runner, without a `v`. Each is retired weeks after the next."""
    registry: Registry | None = None
    """An existing registry to use for every image, in place of Artifact Registry."""
    releases: Releases = Field(default_factory=Releases)
    """Access to released images in Artifact Registry."""
    builders: Builders = Field(default_factory=Builders)
    """The runners that build images."""
    cluster: Cluster = Field(default_factory=Cluster)
    """The stack's own GKE cluster."""
    alerts: Alerts = Field(default_factory=Alerts)
    """Where alerts go."""
    prices: Prices = Field(default_factory=Prices)
    """Overrides for the price table."""
    waivers: tuple[Waiver, ...] = ()
    """Exceptions to policies."""
    ci: Ci | None = None
    """Declares preview, deployment and drift workflows for the stack's own repository."""

    @property
    def names(self) -> Names:
        return Names(self.name)

    @property
    def gke_pools(self) -> dict[str, GkePool]:
        return {name: pool for name, pool in self.pools.items() if isinstance(pool, GkePool)}

    @property
    def existing_pools(self) -> dict[str, ExistingPool]:
        return {name: pool for name, pool in self.pools.items() if isinstance(pool, ExistingPool)}

    @property
    def registry_url(self) -> str:
        """What stands before a repository's name in an image's address."""
        if self.registry:
            return self.registry.url
        return f"{self.region}-docker.pkg.dev/{str(self.project).replace(':', '/')}"

    def account_email(self, account: str) -> str:
        # The project `example.com:shop` is `shop.example.com` in an email.
        project = ".".join(reversed(str(self.project).split(":")))
        return f"{account}@{project}.iam.gserviceaccount.com"

    def label(self, runner: str) -> str:
        return self.names.label(self.runners[runner].serves or runner)

    def pool_of(self, runner: str) -> Pool:
        """The runner's first choice. Its other pools have the same GPU and cluster."""
        return self.pools[self.runners[runner].pool[0]]

    @staticmethod
    def repository_name(repository: str) -> str:
        return repository.rpartition("/")[2]
