from types import SimpleNamespace

import pytest

from greenflag.commands.doctor.runner_sets import LISTENER_OF, NamespaceStatus
from greenflag.contract import labels
from greenflag.stack.fleet.roles import ROLES
from greenflag.stack.fleet.runner_sets import RunnerSetSpec
from greenflag.stack.manifests.scheduling import REQUIRED

SCALE_SET = RunnerSetSpec(name="gpu", label="gf-gpu", role=ROLES["gpu"], mode="scale-set", max=1)
DEPLOYMENT = RunnerSetSpec(name="gpu", label="gf-gpu", role=ROLES["gpu"], mode="deployment", max=1)
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def item(status, **marks):
    return {"metadata": {"name": "gf-gpu", "labels": marks}, "spec": {}, "status": status}


def runner(**status):
    return item(status, **{labels.RUNS_ON: "gf-gpu"})


LISTENER = item(READY, **{LISTENER_OF: "gf-gpu"})
BROKER = item(READY, **{labels.ROLE: "trusted", labels.STACK: "gf"})
PULLING = [{"name": "dind", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]
NO_ROOM = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def namespace(pods=(LISTENER, BROKER), status=None, exists=True):
    sets = [item(status or {}, **{labels.STACK: "gf"})] * exists
    return NamespaceStatus(SimpleNamespace(items=lambda kind: pods if kind == "pods" else sets))


@pytest.mark.parametrize(
    ("runners", "state", "expected"),
    [
        (SCALE_SET, {"exists": False}, "scale set is missing"),
        (SCALE_SET, {"status": {"phase": "Outdated"}}, "Raise greenflag:runnerVersion"),
        (SCALE_SET, {"pods": []}, "listener is not running"),
        (SCALE_SET, {"pods": [LISTENER, runner(initContainerStatuses=PULLING)]}, "pull secret"),
        (DEPLOYMENT, {"exists": False}, "Deployment is missing"),
        (DEPLOYMENT, {"pods": []}, "broker is not ready"),
        (
            DEPLOYMENT,
            {"status": {"conditions": [{"type": "ReplicaFailure", "message": "exceeded quota"}]}},
            "pods are refused: exceeded quota",
        ),
    ],
)
def test_each_fault_of_a_set_is_named(runners, state, expected):
    assert list(namespace().faults(runners)) == []
    (fault,) = namespace(**state).faults(runners)
    assert expected in fault


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ([runner(conditions=[NO_ROOM | {"message": "Insufficient gpu."}])], "Insufficient gpu."),
        ([runner(phase="Pending")], "is starting"),
        ([runner(**READY)], "all 1 of its runners are up"),
        ([], "asked for no runner"),
        ([], "`gh run cancel --force`, and start a new one"),
    ],
)
def test_a_wait_on_a_healthy_set_is_explained(pods, expected):
    assert expected in namespace(pods).waiting(SCALE_SET)


SHUT_OUT = "1 node(s) didn't match pod anti-affinity rules."


@pytest.mark.parametrize(
    ("role", "why", "required", "named"),
    [
        ("trusted", "1 node(s) didn't match Pod's node affinity/selector.", True, True),
        ("release", SHUT_OUT, True, True),
        ("build", SHUT_OUT, True, True),
        ("gpu", f"1 Insufficient nvidia.com/gpu, {SHUT_OUT}", True, False),
        ("gpu", "2 node(s) had untolerated taint(s).", True, False),
        ("trusted", "1 Insufficient cpu.", False, False),
    ],
)
def test_a_pod_that_the_separation_leaves_without_a_node_gets_the_remedy(
    role, why, required, named
):
    marks = {labels.ROLE: role} | ({} if role == "trusted" else {labels.RUNS_ON: "gf-gpu"})
    pod = item({"conditions": [NO_ROOM | {"message": why}]}, **marks)
    if required:
        pod["spec"] = {"affinity": {"podAntiAffinity": {REQUIRED: [{}]}}}
    found = namespace([pod, BROKER])
    faults = [*found.trusted_pod_faults(), *found.faults(DEPLOYMENT)]
    assert ["allowSharedNodes: true" in fault for fault in faults] == [True] * named
