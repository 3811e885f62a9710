"""WorkflowFile in a program that has no greenflag settings."""

import pulumi
import pulumi_github as github
import pytest

from greenflag.components import WorkflowFile, WorkflowFileArgs
from tests.support.google_mocks import run_alone

FILE = {"owner": "acme", "repository": "fork", "path": ".github/workflows/ci.yml", "content": "x"}


def test_a_file_goes_to_a_repository_of_the_same_program_through_the_callers_provider():
    urls = []

    def program():
        provider = github.Provider("theirs", owner="acme")
        repository = github.Repository("fork")
        first = github.ActionsVariable("first", repository="fork", variable_name="A", value="b")
        outputs = {"repository": repository.name, "content": first.value.apply("name: {}".format)}
        options = pulumi.ResourceOptions(providers=[provider], depends_on=[first])
        WorkflowFile("ci", WorkflowFileArgs(**FILE | outputs), options).runs_url.apply(urls.append)

    mocks, _ = run_alone(program)
    file = mocks.one("RepositoryFile", repository="fork", branch="main", content="name: b")
    assert not file.inputs["overwriteOnCreate"]
    assert "pulumi:providers:github::theirs" in file.options.provider
    assert urls == ["https://github.com/acme/fork/actions/workflows/ci.yml"]


def test_a_path_and_a_branch_reach_github_in_their_plain_form():
    spelt = {"path": "./.github/workflows/ci.yml", "branch": "refs/heads/main"}
    mocks, _ = run_alone(lambda: WorkflowFile("ci", WorkflowFileArgs(**FILE | spelt)))
    assert mocks.one("RepositoryFile", file=FILE["path"], branch="main")


def test_a_repository_that_cannot_be_read_ends_the_program_with_the_cause(monkeypatch):
    def refuse(**_):
        raise RuntimeError("401 Bad credentials")

    monkeypatch.setattr(github, "get_rest_api", refuse)
    with pytest.raises(pulumi.RunError, match="in acme/fork: 401 Bad credentials"):
        run_alone(lambda: WorkflowFile("ci", WorkflowFileArgs(**FILE, delivery="pull-request")))


def test_a_pull_request_refuses_content_that_is_not_known_yet():
    def program():
        content = {"content": pulumi.Output.from_input("x")}
        WorkflowFile("ci", WorkflowFileArgs(**FILE | content, delivery="pull-request"))

    with pytest.raises(pulumi.RunError, match="content: is an Output"):
        run_alone(program)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"delivery": "pullrequest"}, "delivery: .* Did you mean pull-request"),
        ({"repository": "acme/fork"}, "repository: .* Give the name alone"),
        ({"owner": "acme/fork"}, "owner: is 'acme/fork'"),
        ({"content": None}, "content: is None"),
        ({"path": "../ci.yml"}, "path: "),
        ({"branch": "a b"}, "branch: .* is not a usable branch"),
    ],
)
def test_a_bad_argument_is_refused_by_name(changes, message):
    with pytest.raises(pulumi.RunError, match=message):
        WorkflowFile("ci", WorkflowFileArgs(**FILE | changes))
