"""A generated workflow on a branch, put there by a commit or proposed in a pull request."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import quote, urlencode

import pulumi
import pulumi_github as github

from greenflag.clients.github import GitHubError
from greenflag.components.arguments import Problems, child_options, require_plain, validate
from greenflag.components.github.rest_api import read
from greenflag.settings.base import Model
from greenflag.settings.engines import Branch, RepositoryPath
from greenflag.settings.stack import Owner
from greenflag.settings.values import Repository

Delivery = Literal["commit", "pull-request"]

PULL_REQUEST_BODY = (
    "`pulumi up` generated this file from the stack's settings, so change those and not the file. "
    "If a newer pull request for it is open, close this one."
)


@dataclass(frozen=True, kw_only=True)
class WorkflowFileArgs:
    """The arguments of `WorkflowFile`. With `pull-request` delivery, only `message` is an Input."""

    owner: pulumi.Input[str]
    """The provider's owner."""
    repository: pulumi.Input[str]
    """The repository's name, without its owner."""
    path: str
    """Such as `.github/workflows/ci.yml`."""
    content: pulumi.Input[str]
    branch: pulumi.Input[str] = "main"
    delivery: Delivery = "commit"
    """A protected branch needs `pull-request`."""
    message: pulumi.Input[str] | None = None
    """The commit message. By default the provider's, which says what happened to which file."""
    overwrite: bool = False
    """Lets the first commit replace a file that is on the branch already."""


class _PlainArgs(Model):
    path: RepositoryPath
    delivery: Delivery
    owner: Owner | None = None
    repository: Repository | None = None
    branch: Branch | None = None


def runs_url(owner: str, repository: str, path: str) -> str:
    """Returns the URL of the page that lists a workflow's runs."""
    return f"https://github.com/{owner}/{repository}/actions/workflows/{path.rpartition('/')[2]}"


class WorkflowFile(pulumi.ComponentResource):
    """A workflow file. Its commit can start a run, so put what the run needs in `depends_on`."""

    runs_url: pulumi.Output[str]
    """The page that lists the workflow's runs."""
    pull_request: pulumi.Output[str] | None = None
    """The URL of the pull request to merge, while there is one."""

    def __init__(
        self, name: str, args: WorkflowFileArgs, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        args = _validated(f"WorkflowFile {name}", args)
        super().__init__("greenflag:index:WorkflowFile", name, None, opts)
        when_ready = child_options(self, opts)
        if args.delivery == "commit":
            _commit(name, args, branch=args.branch, overwrite=args.overwrite, opts=when_ready)
        elif not self._is_merged(name, args):
            self.pull_request = self._propose(name, args, when_ready)
        self.runs_url = pulumi.Output.all(args.owner, args.repository, args.path).apply(
            lambda parts: runs_url(*parts)
        )
        self.register_outputs({"runsUrl": self.runs_url, "pullRequest": self.pull_request})

    def _read(self, args: WorkflowFileArgs, path: str) -> Any:
        endpoint = f"repos/{args.owner}/{args.repository}/{path}"
        try:
            return read(endpoint, pulumi.InvokeOptions(parent=self))
        except GitHubError as error:
            raise pulumi.RunError(
                f"Cannot read {args.path} in {args.owner}/{args.repository}: {error}. "
                "Give the GitHub provider a credential that can read the repository."
            ) from None

    def _is_merged(self, name: str, args: WorkflowFileArgs) -> bool:
        """Says whether the branch has the content already."""
        current = self._read(args, f"contents/{quote(args.path)}?ref={quote(str(args.branch))}")
        if current is None:
            return False
        # If the stack once committed this file, reading it under the same name hands it over.
        # Otherwise Pulumi would try to delete it from a branch that is now protected.
        address = f"{args.repository}:{args.path}:{args.branch}"
        github.RepositoryFile.get(name, address, opts=pulumi.ResourceOptions(parent=self))
        content = str(args.content).encode()
        blob = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
        return bool(current["sha"] == blob.hexdigest())

    def _propose(
        self, name: str, args: WorkflowFileArgs, when_ready: pulumi.ResourceOptions
    ) -> pulumi.Output[str]:
        """Declares a branch, a commit and a pull request, and returns the pull request's URL."""
        # A merged branch cannot carry another change, and may be gone. So each change has its own,
        # named for the new content and for the commit whose content it replaces.
        query = urlencode({"sha": args.branch, "path": args.path, "per_page": 1})
        commits = self._read(args, f"commits?{query}") or []
        replaced = commits[0]["sha"] if commits else ""
        change = f"{args.branch}{replaced}{args.content}"
        head = f"greenflag/{hashlib.sha256(change.encode()).hexdigest()[:12]}"

        # Whoever merges may delete the branch, and the provider fails to delete what is gone.
        retained = pulumi.ResourceOptions(parent=self, retain_on_delete=True)
        branch = github.Branch(
            name,
            repository=args.repository,
            branch=head,
            source_branch=args.branch,
            # The provider would rename the old branch.
            opts=retained.merge(pulumi.ResourceOptions(replace_on_changes=["branch"])),
        )
        on_branch = retained.merge(when_ready).merge(pulumi.ResourceOptions(depends_on=[branch]))
        commit = _commit(f"{name}-proposed", args, branch=head, overwrite=True, opts=on_branch)
        pull_request = github.RepositoryPullRequest(
            name,
            base_repository=args.repository,
            base_ref=args.branch,
            head_ref=head,
            title=f"{'Update' if commits else 'Add'} {args.path}",
            body=PULL_REQUEST_BODY,
            opts=retained.merge(pulumi.ResourceOptions(depends_on=[commit])),
        )
        address = f"https://github.com/{args.owner}/{args.repository}/pull"
        return pull_request.number.apply(lambda number: f"{address}/{int(number)}")


def _validated(component: str, args: WorkflowFileArgs) -> WorkflowFileArgs:
    """Returns the arguments with the path and the branch in the form that GitHub takes."""

    def rules(plain: _PlainArgs) -> Problems:
        if plain.repository and plain.repository.rpartition("/")[2] != args.repository:
            yield "repository", f"is {args.repository!r}. Give the name alone, and set owner."

    plain = validate(component, _PlainArgs, args, rules)
    if plain.delivery == "pull-request":
        reason = "a pull request is only opened if the branch lacks the content"
        require_plain(component, args, ("owner", "repository", "branch", "content"), reason)
    return replace(args, path=plain.path, branch=plain.branch or args.branch)


def _commit(
    name: str,
    args: WorkflowFileArgs,
    *,
    branch: pulumi.Input[str],
    overwrite: bool,
    opts: pulumi.ResourceOptions,
) -> github.RepositoryFile:
    return github.RepositoryFile(
        name,
        repository=args.repository,
        branch=branch,
        file=args.path,
        content=args.content,
        commit_message=args.message,
        overwrite_on_create=overwrite,
        opts=opts,
    )
