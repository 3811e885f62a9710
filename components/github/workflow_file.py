"""A generated file on a branch, put there by a commit or proposed in a pull request."""

import hashlib
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote, urlencode

import pulumi
import pulumi_github as github

from greenflag.components.github.preflight import read

PULL_REQUEST_BODY = (
    "`pulumi up` generated this file from the stack's settings, so change those and not the file. "
    "If a newer pull request for it is open, close this one."
)


@dataclass(frozen=True)
class WorkflowFileArgs:
    owner: str
    repository: str
    branch: str
    path: str
    content: str
    delivery: Literal["commit", "pull-request"]
    after: list[pulumi.Resource]
    """What the workflow needs, since its commit starts a run."""
    message: str | None = None
    """Of its commits. By default the provider's, which says what happened to which file."""


class WorkflowFile(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: WorkflowFileArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("greenflag:index:WorkflowFile", name, None, opts)
        self.pull_request: pulumi.Output[str] | None = None
        """The address of the pull request to merge, while there is one."""
        if args.delivery == "commit":
            options = pulumi.ResourceOptions(parent=self, depends_on=args.after)
            _commit(name, args, args.branch, options)
        elif not self._is_merged(name, args):
            self.pull_request = self._propose(name, args)
        self.register_outputs({"pullRequest": self.pull_request})

    def _read(self, path: str) -> Any:
        return read(path, pulumi.InvokeOptions(parent=self))

    def _is_merged(self, name: str, args: WorkflowFileArgs) -> bool:
        repository = f"repos/{args.owner}/{args.repository}"
        held = self._read(f"{repository}/contents/{args.path}?ref={quote(args.branch)}")
        if held is None:
            return False
        # If the stack once committed this file, reading it under the same name hands it over.
        # Otherwise Pulumi would try to delete it from a branch that is now protected.
        address = f"{args.repository}:{args.path}:{args.branch}"
        github.RepositoryFile.get(name, address, opts=pulumi.ResourceOptions(parent=self))
        content = args.content.encode()
        blob = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
        return bool(held["sha"] == blob.hexdigest())

    def _propose(self, name: str, args: WorkflowFileArgs) -> pulumi.Output[str]:
        # A merged branch cannot carry another change, and may be gone. So each change has its own,
        # named for the new content and for the commit whose content it replaces.
        query = urlencode({"sha": args.branch, "path": args.path, "per_page": 1})
        commits = self._read(f"repos/{args.owner}/{args.repository}/commits?{query}") or []
        change = "".join([args.branch, *(commit["sha"] for commit in commits), args.content])
        head = f"greenflag/{hashlib.sha256(change.encode()).hexdigest()[:12]}"

        # Whoever merges may delete the branch, and the provider fails to delete what is gone.
        kept = pulumi.ResourceOptions(parent=self, retain_on_delete=True)
        branch = github.Branch(
            name,
            repository=args.repository,
            branch=head,
            source_branch=args.branch,
            # The provider would rename the old branch.
            opts=kept.merge(pulumi.ResourceOptions(replace_on_changes=["branch"])),
        )
        ready = kept.merge(pulumi.ResourceOptions(depends_on=[branch, *args.after]))
        commit = _commit(f"{name}-proposed", args, head, ready)
        pull_request = github.RepositoryPullRequest(
            name,
            base_repository=args.repository,
            base_ref=args.branch,
            head_ref=head,
            title=f"{'Update' if commits else 'Add'} {args.path}",
            body=PULL_REQUEST_BODY,
            opts=kept.merge(pulumi.ResourceOptions(depends_on=[commit])),
        )
        address = f"https://github.com/{args.owner}/{args.repository}/pull"
        return pull_request.number.apply(lambda number: f"{address}/{int(number)}")


def _commit(
    name: str, args: WorkflowFileArgs, branch: str, options: pulumi.ResourceOptions
) -> github.RepositoryFile:
    return github.RepositoryFile(
        name,
        repository=args.repository,
        branch=branch,
        file=args.path,
        content=args.content,
        commit_message=args.message,
        # The path holds the stack's name, so a file that is there is this stack's own.
        overwrite_on_create=True,
        opts=options,
    )
