"""The runner group of one site, which only the engines' repositories can use."""

from collections.abc import Mapping
from dataclasses import dataclass

import pulumi
import pulumi_github as github

from greenflag.settings.stack import Settings
from greenflag.stack.fleet.topology import RunnerNamespace


@dataclass(frozen=True)
class RunnerGroupArgs:
    settings: Settings
    site: RunnerNamespace
    repository_ids: Mapping[str, int]


class RunnerGroup(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: RunnerGroupArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:RunnerGroup", name, None, opts)
        group = github.ActionsRunnerGroup(
            name,
            name=args.settings.names.of(args.site.name),
            visibility="selected",
            selected_repository_ids=sorted(set(args.repository_ids.values())),
            # Keeps jobs out if one of the repositories is made public later.
            allows_public_repositories=False,
            opts=pulumi.ResourceOptions(parent=self),
        )
        self.name: pulumi.Output[str] = group.name
        self.id: pulumi.Output[str] = group.id
        self.register_outputs({"name": self.name, "id": self.id})
