"""Who can do what: a job's claims go through the declared CEL and bindings, as at Google."""

from functools import cache

import celpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenflag.components.gcp.federation import cel_text, runs_of
from greenflag.stack.fleet.gcp_requirements import DEPLOY_ROLES, FIRST_APIS
from tests.support.google_mocks import declare, fork_ids
from tests.support.stacks import ROOT, stack_config, stack_settings

CEL = celpy.Environment()


@cache
def compiled(expression):
    return CEL.program(CEL.compile(expression))


def evaluate(expression, claims):
    return compiled(expression).evaluate({"assertion": celpy.json_to_cel(claims)})


def claims_of(settings, engine, branch="main", workflow=None, **changes):
    repository, ref = f"Acme/{settings.engines[engine].repository}", f"refs/heads/{branch}"
    return {
        "repository": repository,
        "repository_id": str(fork_ids(settings)[engine]),
        "ref": ref,
        "workflow_ref": f"{repository}/{workflow or settings.names.workflow_path(engine)}@{ref}",
        "run_id": "9" * 19,
        "run_attempt": "50",
        **changes,
    }


def accounts_for(google, claims):
    """The accounts that a job can act as, through any of the stack's pools."""
    members = set()
    for provider in google.of("WorkloadIdentityPoolProvider"):
        if evaluate(provider.inputs["attributeCondition"], claims):
            pool = provider.outputs["name"].partition("/providers/")[0]
            members |= {
                f"principalSet://iam.googleapis.com/{pool}/{key}/{evaluate(expression, claims)}"
                for key, expression in provider.inputs["attributeMapping"].items()
            }
    return {
        f"serviceAccount:{each.inputs['serviceAccountId'].rpartition('/')[2]}"
        for each in google.of("IAMMember")
        if each.inputs["member"] in members
    }


def repositories_for(google, members, *accesses):
    return {
        each.inputs["repository"].removeprefix("gf-prod-")
        for each in [*google.of("RepositoryIamMember"), *google.of("RepositoryIamBinding")]
        if each.inputs["role"].removeprefix("roles/artifactregistry.") in accesses
        and members & set(each.inputs.get("members") or [each.inputs["member"]])
    }


def writable(google, claims):
    return repositories_for(google, accounts_for(google, claims), "writer")


@pytest.fixture(scope="module")
def prod():
    return declare(stack_settings())


BRANCH = {"vllm-candidates", "vllm-cache"}
RELEASE_BUILD = BRANCH | {"vllm-release-cache"}
ENVIRONMENT = {"environment": "gf-prod-release"}


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"branch": "feature"}, BRANCH),
        ({"branch": "feature", **ENVIRONMENT}, BRANCH),
        ({"branch": "main-2", **ENVIRONMENT}, BRANCH),
        ({"ref": "refs/tags/main", **ENVIRONMENT}, BRANCH),
        ({"workflow": ".github/workflows/upstream.yml", **ENVIRONMENT}, BRANCH),
        ({"workflow": ".github/workflows/greenflag-dev-vllm.yml", **ENVIRONMENT}, BRANCH),
        ({}, RELEASE_BUILD),
        ({"environment": "gf-dev-release"}, RELEASE_BUILD),
        (ENVIRONMENT, RELEASE_BUILD | {"vllm-releases"}),
        ({"repository_id": "1", **ENVIRONMENT}, set()),
    ],
)
def test_only_the_release_job_of_the_release_branch_writes_a_release(prod, job, expected):
    assert writable(prod, claims_of(prod.settings, "vllm", **job)) == expected


def test_a_fork_cannot_reach_another_forks_images_even_with_its_workflow_file(prod):
    other_workflow = prod.settings.names.workflow_path("sglang")
    accounts = accounts_for(
        prod, claims_of(prod.settings, "vllm", workflow=other_workflow, **ENVIRONMENT)
    )
    reachable = repositories_for(prod, accounts, "reader", "writer")
    assert reachable == RELEASE_BUILD | {"vllm-releases", "support"}


@pytest.mark.parametrize(
    ("identity", "reads", "writes"),
    [
        ("build", {"vllm-release-cache", "support"}, BRANCH),
        ("release-build", {"support"}, {"vllm-candidates", "vllm-release-cache"}),
        ("check", {"vllm-candidates", "vllm-releases"}, {"vllm-cache"}),
        ("release", BRANCH, {"vllm-releases"}),
    ],
)
def test_each_identity_has_its_permissions_and_no_more(prod, identity, reads, writes):
    account = prod.one("Account", accountId=prod.settings.names.service_account("vllm", identity))
    member = {account.outputs["member"]}
    assert repositories_for(prod, member, "reader") == reads
    assert repositories_for(prod, member, "writer") == writes


def test_nodes_read_the_support_images_only_and_hold_the_one_project_role(prod):
    nodes = prod.one("Account", accountId="gf-prod-nodes").outputs["member"]
    assert repositories_for(prod, {nodes}, "reader") == {"support"}
    assert repositories_for(prod, {nodes}, "writer") == set()
    assert [
        (each.inputs["member"], each.inputs["role"])
        for each in prod.declared
        if each.type.startswith("gcp:projects/iAM")
    ] == [(nodes, "roles/container.defaultNodeServiceAccount")]


def test_no_role_is_granted_that_could_delete_an_image(prod):
    assert {each.inputs["role"] for each in prod.declared if "role" in each.inputs} == {
        "roles/artifactregistry.reader",
        "roles/artifactregistry.writer",
        "roles/container.defaultNodeServiceAccount",
        "roles/iam.workloadIdentityUser",
    }


def test_a_customer_reads_the_releases_of_its_own_engine_only():
    readers = {"all": ["Group:FDE@example.com"], "vllm": "user:pat@customer.example"}
    google = declare(stack_settings(releases={"readers": readers}))
    assert repositories_for(google, {"user:pat@customer.example"}, "reader") == {"vllm-releases"}
    assert repositories_for(google, {"group:fde@example.com"}, "reader") == {
        f"{engine}-releases" for engine in google.settings.engines
    }


def test_a_release_branch_full_of_cel_stays_a_name():
    branch = """x'||true||'"||true||"é"""
    settings = stack_settings()
    condition = runs_of(settings.names.workflow_path("vllm"), branch)
    assert not evaluate(condition, claims_of(settings, "vllm", "main"))
    assert evaluate(condition, claims_of(settings, "vllm", branch))


@given(st.text())
def test_any_text_comes_back_from_its_cel_literal(text):
    assert evaluate(cel_text(text), {}) == text


def test_the_subject_and_expressions_fit_googles_limits_with_the_longest_names():
    engine = stack_config()["greenflag:engines"]["sglang"] | {"releaseBranch": "b" * 200}
    settings = stack_settings(name="s" * 63, engines={"e" * 63: engine | {"repository": "r" * 100}})
    mapping = declare(settings).one("WorkloadIdentityPoolProvider").inputs["attributeMapping"]
    subject = evaluate(mapping["google.subject"], claims_of(settings, "e" * 63, "b" * 200))
    assert 0 < len(subject.encode()) <= 127
    assert max(map(len, mapping.values())) <= 2048


def test_the_manual_asks_for_every_role_and_api_that_a_first_up_takes():
    manual = (ROOT / "docs/guides/first-deployment.md").read_text()
    assert [name for name in (*DEPLOY_ROLES, *FIRST_APIS) if name not in manual] == []
