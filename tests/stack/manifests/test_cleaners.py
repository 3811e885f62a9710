"""Where runners keep their caches on an existing cluster, and the pods that delete them."""

import pytest

from greenflag.contract.environment import this_pod
from greenflag.stack.manifests.cleaners import cache_cleaners
from greenflag.stack.manifests.namespace import admission_test
from greenflag.stack.manifests.scheduling import REQUIRED
from tests.support.fleets import EXISTING, contexts, every_existing, fleet, pods, trusting
from tests.support.stacks import stack_settings

FAST = EXISTING | {"cachePath": "/mnt/nvme/gf", "keepFreePercent": 40}


def folder(pod):
    return next(each["hostPath"]["path"] for each in pod["volumes"] if each["name"] == "cache")


def cleaners(settings):
    found = cache_cleaners(contexts(settings)[0]).values()
    return {each["metadata"]["name"]: each["spec"] for each in found}


def cleaner_pods(settings):
    """By role and folder."""
    specs = [each["template"]["spec"] for each in cleaners(settings).values()]
    return {(pod["containers"][0]["command"][-1], folder(pod)): pod for pod in specs}


def node_terms(pod):
    return pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]


@pytest.mark.parametrize(
    ("pools", "builders"),
    [
        ({"b": FAST}, {}),
        ({"a": FAST | {"keepFreePercent": 20}, "b": FAST}, {}),
        ({"a": EXISTING, "b": FAST}, {"cachePath": "/mnt/nvme/gf"}),
    ],
)
def test_a_pool_that_sorts_first_does_not_move_the_builders_cache(pools, builders):
    pod = pods(fleet(pools, {"r": {"pool": "b"}}, builders=builders))["build-sglang"]
    env = {each["name"]: each.get("value", "live") for each in pod["containers"][0]["env"]}
    assert folder(pod) == "/mnt/nvme/gf/team.namespace"
    assert this_pod(env).keep_free_percent == 40


def test_every_cache_path_is_in_the_admission_test_and_has_a_cleaner():
    runners = {"a": {"pool": "a"}, "b": {"pool": "b"}}
    settings = fleet({"a": EXISTING, "b": FAST}, runners, builders={"cachePath": "/mnt/builds"})
    volumes = admission_test(contexts(settings)[0])["spec"]["volumes"]
    paths = {"/mnt/builds", "/mnt/nvme/gf", "/var/lib/greenflag"}
    assert {volume["hostPath"]["path"] for volume in volumes} == paths
    assert set(cleaner_pods(settings)) == {
        ("build", "/mnt/builds/team.namespace"),
        ("gpu", "/mnt/nvme/gf/team.namespace"),
        ("gpu", "/var/lib/greenflag/team.namespace"),
    }


def test_a_cleaner_may_run_on_just_the_nodes_that_its_runners_may():
    pool = trusting({"trust": "high"}) | {"builderLabels": {"pool": "cpu"}}
    pools = {"a": pool | {"node": "gpu-7"}, "b": pool | {"labels": {"k": "v"}, "taints": ["team"]}}
    settings = fleet(pools, {"a": {"pool": "a"}, "b": {"pool": "b"}, "c": {"pool": "b"}})
    runners = pods(settings)
    cleaner = {role: pod for (role, _), pod in cleaner_pods(settings).items()}
    assert node_terms(cleaner["gpu"]) == node_terms(runners["a"]) + node_terms(runners["b"])
    assert cleaner["gpu"]["tolerations"] == runners["b"]["tolerations"]
    assert node_terms(cleaner["build"]) == node_terms(runners["build-sglang"])
    assert cleaner["build"]["nodeSelector"] == runners["build-sglang"]["nodeSelector"]
    assert "tolerations" not in cleaner["build"]


def test_one_pool_of_any_node_lets_the_cleaner_onto_any_node():
    pools = {"a": EXISTING | {"node": "gpu-7"}, "b": EXISTING}
    found = cleaner_pods(fleet(pools, {"a": {"pool": "a"}, "b": {"pool": "b"}}))
    assert "affinity" not in found["gpu", "/var/lib/greenflag/team.namespace"]


def test_a_new_image_ends_no_cleaner_but_a_new_cache_path_does():
    before, after = (
        cleaners(fleet({"a": pool}, {"r": {"pool": "a"}})) for pool in (EXISTING, FAST)
    )
    assert [each["updateStrategy"]["type"] for each in before.values()] == ["OnDelete"] * 2
    assert not before.keys() & after.keys()


def test_a_cleaner_is_unprivileged_and_sees_only_the_stacks_folder():
    for (_, path), pod in cleaner_pods(every_existing()).items():
        assert path.endswith("/team.namespace")
        assert len(pod["volumes"]) == 1
        assert "privileged" not in pod["containers"][0]["securityContext"]
        assert pod["automountServiceAccountToken"] is False


def test_there_is_no_cleaner_on_gke_or_with_keep_caches():
    assert cleaners(stack_settings("prod")) == {}
    assert cleaners(fleet({"a": EXISTING | {"keepCaches": True}}, {"r": {"pool": "a"}})) == {}
