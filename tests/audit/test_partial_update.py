"""Updates that leave part of the state as it is, or that no preview has checked."""

import shlex
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from greenflag.audit.inventory import Inventory
from greenflag.audit.partial_update import worst_case
from greenflag.clients.pulumi_cli.invocation import Invocation
from greenflag.contract.labels import RUNS_ON
from greenflag.policies.evaluator import RULES, PolicyEvaluator
from greenflag.policies.state import DeployedState
from greenflag.stack.fleet.capacity import EXTERNAL_GPUS_ANNOTATION
from greenflag.stack.fleet.footprint import external_gpus_of
from tests.support.policies import container, pool, recreated, template
from tests.support.stacks import stack_config, stack_settings


def invocation(line, **environment):
    return Invocation(shlex.split(line), Path("/project"), environment)


@pytest.mark.parametrize(
    ("line", "is_partial", "skips_preview"),
    [
        ("up --yes --stack test -s target", False, False),
        ("up --target-dependents --skip-preview=false", False, False),
        ("up --target urn", True, False),
        ("up --target=urn", True, False),
        ("preview -turn", True, False),
        ("up -yft urn", True, True),
        ("up --target-replace urn", True, False),
        ("up --exclude urn", True, False),
        ("up --skip-preview", False, True),
        ("up --skip-preview=true", False, True),
        ("up --skip-preview=false -yf", False, True),
        ("up -f=false", False, False),
        ("up -m '-fix the pool' --message --target=urn -sft", False, False),
        ("up -ym --skip-preview -t urn", True, False),
        ("-s watch up", False, False),
        ("-C infra watch", False, True),
    ],
)
def test_each_spelling_of_the_flags(line, is_partial, skips_preview):
    command = invocation(line)
    assert (command.is_partial, command.skips_preview) == (is_partial, skips_preview)


@pytest.mark.parametrize(
    ("line", "is_update"),
    [
        ("-s pre --color never up", True),
        ("-C up --stack up preview -m up", False),
        ("refresh --run-program --tracing up", False),
        ("up --yes --skip-preview --exec-kind auto.local --stack preview", True),
    ],
)
def test_a_flags_value_is_not_taken_for_the_command(line, is_update):
    assert invocation(line).is_update == is_update


@pytest.mark.parametrize(("name", "is_found"), [("pulumi", True), ("bash", False)])
def test_a_hidden_ancestor_does_not_end_the_run(monkeypatch, name, is_found):
    parent = Mock(cmdline=lambda: [name, "up"], cwd=lambda: "/project")
    parent.name.return_value = name
    parent.parent.side_effect = psutil.AccessDenied
    monkeypatch.setattr(psutil.Process, "parent", lambda self: parent)
    assert bool(Invocation.current()) == is_found


def test_the_environment_gives_flags_too():
    assert invocation("up", PULUMI_OPTION_TARGET="urn").is_partial
    assert invocation("up", PULUMI_OPTION_SKIP_PREVIEW="true").skips_preview


def test_each_pack_has_the_config_in_its_own_position():
    command = invocation(
        "up --policy-pack a,b --policy-pack-config a.json --policy-pack-config=b.json"
    )
    assert command.config_of(Path("/project/b")) == Path("/project/b.json")
    assert command.config_of(Path("/project/c")) is None


def without_preview(state, *registered, aliases=()):
    """The refusals that come before any resource is created."""
    evaluator = PolicyEvaluator({"greenflag:limits": {"gpus": {"b200": 16}}})
    entries = [{"urn": r.urn, "type": r.type, "inputs": r.props, "custom": True} for r in state]
    evaluator.stack.deployed = DeployedState(entries, is_partial=False, skips_preview=True)
    (rule,) = (each for each in RULES if each.name == "gpu-quota")
    found = []
    for each in registered:
        evaluator.stack.add(each, aliases)
        found += [message for message, _ in evaluator.check_resource(rule, each)]
    return "\n".join(found)


def test_a_new_pool_is_refused_though_it_registers_before_the_unchanged_ones():
    assert "new: 24 b200 GPUs" in without_preview([pool("old", max_nodes=2)], pool("new"))


def test_a_renamed_pool_counts_once():
    old = pool("old", max_nodes=2)
    assert not without_preview([old], pool("new", max_nodes=2), aliases=[old.urn])


def test_an_update_that_only_removes_a_pool_may_start_from_over_the_limit():
    kept = pool("kept", max_nodes=2)
    assert not without_preview([kept, pool("dropped")], kept)


def test_pods_outside_pools_are_refused_before_they_are_created():
    selector = {"cloud.google.com/gke-accelerator": "nvidia-b200"}
    pods = recreated(template(container(gpus=8), nodeSelector=selector), replicas=3)
    assert "24 b200 GPUs" in without_preview([], pods)


def peak(settings, *state):
    return sum(group.peak_gpus for group in worst_case(settings, Inventory(state)))


@pytest.mark.parametrize(
    ("name", "nodes", "gpus"), [("gf-prod-b200", 1, 16), ("gf-prod-b200", 3, 24), ("gone", 1, 24)]
)
def test_a_pool_counts_at_the_larger_of_its_two_sizes(name, nodes, gpus):
    reserved = {"reservationAffinity": {"consumeReservationType": "SPECIFIC_RESERVATION"}}
    deployed = pool(name, max_nodes=nodes, config=reserved)
    assert peak(stack_settings("prod"), deployed) == gpus


def test_runners_that_move_between_the_sets_of_an_existing_pool_count_in_both():
    (name,) = stack_config("namespace")["greenflag:pools"]
    (first, *_) = stack_config("namespace")["greenflag:runners"]
    runners = {first: {"pool": name, "max": 1}, "more": {"pool": name, "max": 3}}
    settings = stack_settings("namespace", runners=runners, limits={"gpus": {"b200": 4}})
    gpus = external_gpus_of(settings, name).model_dump_json()
    annotations = {EXTERNAL_GPUS_ANNOTATION: gpus, RUNS_ON: settings.label(first)}
    deployed = recreated(
        template(container(gpus=1), annotations=annotations, nodeName="a"), replicas=3
    )
    assert peak(settings) == 4
    assert peak(settings, deployed) == 6
