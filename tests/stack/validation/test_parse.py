import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenflag.data import walk
from greenflag.settings.policy_config import read_policy_config
from greenflag.settings.problems import SettingsError
from greenflag.stack.validation.parse import parse_settings
from tests.support.stacks import STACK_FILES, stack_config, stack_settings

POOL = {"gpu": "b200", "zones": ["us-central1-b"], "capacity": "spot", "maxNodes": 2}
TOKEN = "hf_" + "a" * 34


def problems(stack="prod", **overrides):
    with pytest.raises(SettingsError) as raised:
        stack_settings(stack, **overrides)
    return dict(raised.value.problems)


def with_value(config, location, value):
    config = copy.deepcopy(config)
    parent = config
    for part in location[:-1]:
        parent = parent[part]
    parent[location[-1]] = value
    return config


def test_problems_of_every_kind_come_together_and_nothing_else_does():
    config = stack_config()
    engines = config["greenflag:engines"]
    engines["vllm"]["checks"][0]["runner"] = "b200-1"
    engines["sglang"]["presett"] = engines["sglang"].pop("preset")
    found = problems(
        pools={"b200": POOL | {"zones": ["us-central1-a"]}, "other": POOL | {"maxNodes": "two"}},
        runners=config["greenflag:runners"] | {"huge": {"pool": "b200", "gpus": 16}},
        engines=engines,
        githubApp={"id": 1},
    )
    assert set(found) == {
        "greenflag:engines.sglang.presett",
        "greenflag:engines.vllm.checks[0].runner",
        "greenflag:githubApp.installationId",
        "greenflag:pools.b200.zones",
        "greenflag:pools.other.maxNodes",
        "greenflag:runners.huge.gpus",
    }
    assert "Did you mean preset?" in found["greenflag:engines.sglang.presett"]
    assert "Did you mean b200-1x?" in found["greenflag:engines.vllm.checks[0].runner"]


def test_a_pool_that_does_not_parse_is_not_also_called_missing():
    assert set(problems(pools={"b200": POOL | {"gpu": "b2000"}})) == {"greenflag:pools.b200.gpu"}


def test_a_misspelt_required_key_is_one_problem():
    limits = stack_config()["greenflag:limits"]
    assert problems(limits=None, limit=limits) == {
        "greenflag:limit": "is not a setting here. Did you mean limits?"
    }


def test_an_unknown_key_is_compared_with_the_keys_of_its_own_kind_of_pool():
    pool = {"gpu": "b200", "context": "a", "namespace": "b", "nod": "c"}
    assert "Did you mean node?" in problems("namespace", pools={"b200": pool}).popitem()[1]


@pytest.mark.parametrize(
    ("limits", "key", "cause"),
    [
        ({"gpus": {"b200": 16, "B200": 99}}, "greenflag:limits.gpus", "both mean b200"),
        ({"gpus": {"b200": 16, "b2000": 1}}, "greenflag:limits.gpus.b2000", "not a known GPU"),
        ({"gpus": {"b200": True}}, "greenflag:limits.gpus.b200", "not a number"),
        ({"gpus": {"b200": 1.5}}, "greenflag:limits.gpus.b200", "whole number"),
        ({"gpus": {"b200": 16}, "monthlyUsd": None}, "greenflag:limits.monthlyUsd", "no value"),
        ({"gpus": {"b200": 16}, "monthlyUsd": ""}, "greenflag:limits.monthlyUsd", "a number"),
        ({"gpus": {"b200": 16}, "monthlyUsd": "nan"}, "greenflag:limits.monthlyUsd", "a number"),
        ({"gpus": {"b200": 16}, "monthlyUSD": 1e6}, "greenflag:limits.monthlyUSD", "monthlyUsd?"),
        ({"gpus": {"b200": 16}, "monthlyUsd": -1}, "greenflag:limits.monthlyUsd", "at least 0"),
        (
            {"gpus": {"b200": 16}, "quotas": [{"gpu": "b200", "region": "us-cental1", "max": 8}]},
            "greenflag:limits.quotas[0].region",
            "would limit nothing",
        ),
    ],
)
def test_a_limit_is_never_silently_dropped(limits, key, cause):
    assert cause in problems(limits=limits)[key]


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [
        ("infra:limits", '{"monthlyUsd": 5}', "Move it to greenflag:limits."),
        ("infra:monthlyUsd", 5, "Move it to greenflag:limits.monthlyUsd."),
        ("Greenflag:limits", {}, "Move it to greenflag:limits."),
        ("greenflg:waivers", [], "Move it to greenflag:waivers."),
        ("greenflag:limits.monthlyUsd", 5, "--path"),
    ],
)
def test_a_setting_in_the_wrong_place_is_not_passed_over(key, value, remedy):
    found = problems(**{key: value})
    assert list(found) == [key]
    assert remedy in found[key]


def test_the_policy_packs_limits_are_not_passed_over_either():
    with pytest.raises(SettingsError, match="infra:limits"):
        read_policy_config({"infra:limits": '{"monthlyUsd": 5}'})


def test_the_keys_of_the_users_own_program_are_left_alone():
    own = {"infra:limits": {"buckets": 3}, "infra:pools": None, "greenflag-infra:name": "x"}
    assert parse_settings(stack_config() | own, "prod") == stack_settings()


def with_check(**keys):
    engines = stack_config("dev")["greenflag:engines"]
    engines["sglang"]["checks"][0] |= keys
    return {"engines": engines}


def test_text_without_quotes_is_taken_as_it_was_written():
    keys = {"revision": "2025-01-09 00:00:00 +0000 UTC", "args": [0.85, 8, True]}
    (check,) = stack_settings("dev", **with_check(**keys)).engines["sglang"].checks
    assert (check.revision, check.args) == ("2025-01-09", ("0.85", "8", "true"))


@pytest.mark.parametrize(
    ("keys", "key", "cause"),
    [
        ({"env": {"CUDA": 12.10}}, "env.CUDA", "Put it in quotes"),
        ({"revision": "2025-01-09 03:04:05 +0000 UTC"}, "revision", "Put it in quotes"),
        ({"args": ["a\0b"]}, "args[0]", "NUL"),
        ({"args": ["x" * 5000]}, "args[0]", "has 5,000 characters. Give at most 4,096."),
        ({"env": {"A": TOKEN}}, "env.A", "holds a Hugging Face token"),
        ({"model": "https://huggingface.co/Qwen/Qwen3-8B"}, "model", "its Hugging Face name"),
    ],
)
def test_text_that_cannot_be_used_is_one_problem(keys, key, cause):
    found = problems("dev", **with_check(**keys))
    assert list(found) == [f"greenflag:engines.sglang.checks[0].{key}"]
    assert cause in found.popitem()[1]


def test_a_served_model_must_be_named():
    engines = {"e": {"repository": "r", "preset": "vllm", "checks": [{"runner": "l4"}]}}
    assert "is missing" in problems("dev", engines=engines)["greenflag:engines.e.checks[0].model"]


def test_the_message_quotes_no_credential_no_control_character_and_no_long_text():
    pools = {"b200": POOL | {"gpu": "x" * 50_000}, "\x1b[2J": POOL}
    with pytest.raises(SettingsError) as raised:
        stack_settings(pools=pools, **{f"greenflag:{TOKEN}": 1})
    text = str(raised.value)
    assert "is not a known GPU. Choose from: b200" in text
    assert (len(text) < 2000, TOKEN in text, "\x1b" in text) == (True, False, False)


@pytest.mark.parametrize("stack", STACK_FILES)
def test_the_engines_json_text_and_quoted_values_give_the_clean_result(stack):
    config = stack_config(stack)
    quoted = config
    for location, value in walk(config):
        if isinstance(value, int | float):
            quoted = with_value(quoted, location, json.dumps(value))
    as_text = {k: v if isinstance(v, str) else json.dumps(v) for k, v in quoted.items()}
    assert parse_settings(as_text, stack) == stack_settings(stack)


@pytest.mark.parametrize("spelling", ["B200", "nvidia-b200", "NVIDIA B200", "NVIDIA_B200"])
def test_a_gpu_has_several_spellings(spelling):
    parsed = stack_settings(
        pools={"b200": POOL | {"gpu": spelling}}, limits={"gpus": {spelling: 16}}
    )
    assert parsed == stack_settings(pools={"b200": POOL}, limits={"gpus": {"b200": 16}})


@pytest.mark.parametrize(
    "spelling",
    [
        "acme/sglang-private",
        "https://github.com/acme/sglang-private",
        "https://github.com/acme/sglang-private.git",
        "github.com/acme/sglang-private/",
        "git@github.com:acme/sglang-private.git",
    ],
)
def test_a_repository_has_several_spellings(spelling):
    config = with_value(
        stack_config("dev"), ("greenflag:engines", "sglang", "repository"), spelling
    )
    parsed = parse_settings(config, "dev")
    assert parsed.repository_name(parsed.engines["sglang"].repository) == "sglang-private"


@pytest.mark.parametrize("text", ["https://gitlab.com/acme/fork", "acme/fork/tree/main", ".."])
def test_what_is_no_repository_on_github_is_refused(text):
    engines = stack_config("dev")["greenflag:engines"]
    engines["sglang"]["repository"] = text
    assert "not a repository" in problems("dev", engines=engines).popitem()[1]


def test_names_with_capitals_dots_and_underscores_are_cleaned_with_their_references():
    config = stack_config("dev")
    parsed = stack_settings(
        "dev",
        name="Dev.US_1",
        pools={"L4.Main_Pool": config["greenflag:pools"]["l4"]},
        runners={"L4": {"pool": "l4.main_pool"}},
    )
    assert parsed.runners["l4"].pool == ("l4-main-pool",)
    assert parsed.label("l4") == "gf-dev-us-1-l4"


def test_names_that_collide_once_cleaned_are_both_named():
    found = problems(pools={"b200": POOL, "B200": POOL})
    assert found == {"greenflag:pools": "b200 and B200 both mean b200. Rename or remove one."}


def test_readers_of_an_engine_that_does_not_exist_are_refused():
    found = problems(releases={"readers": {"sglan": ["group:fde@example.com"]}})
    assert "Did you mean sglang?" in found["greenflag:releases.readers.sglan"]


def test_a_gke_pool_needs_a_project_and_a_region():
    found = problems(**{"gcp:project": None, "gcp:region": "us-central1-b"})
    assert "is missing" in found["gcp:project"]
    assert "Give a region" in found["gcp:region"]


def test_a_stack_without_gcp_needs_a_registry():
    assert set(problems("namespace", registry=None)) == {"greenflag:registry"}


def test_too_many_entries_are_refused_with_the_limit():
    found = problems(pools={f"p{n}": POOL for n in range(101)})
    assert "the most is 100" in found["greenflag:pools"]


def test_deep_nesting_is_refused():
    assert "nested more than" in problems(pools="[" * 50 + "]" * 50)["greenflag:pools"]


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.sampled_from(list(STACK_FILES)), st.data(), JUNK)
def test_any_value_anywhere_parses_or_is_named(stack, data, junk):
    config = stack_config(stack)
    location = data.draw(st.sampled_from([place for place, _ in walk(config) if place]))
    try:
        found = parse_settings(with_value(config, location, junk), stack)
    except SettingsError as error:
        found = error.problems
    if isinstance(found, list):
        assert all(key.startswith(("greenflag:", "gcp:", "github:")) for key, _ in found)
    else:
        assert found.name == stack


@pytest.mark.parametrize(
    "url", ["docker.io/acme", "index.docker.io/acme", "registry-1.docker.io:443", "acme", "acme/x"]
)
def test_docker_hub_is_refused_with_the_reason(url):
    found = problems("namespace", registry={"url": url, "username": "ci"})
    assert "nested names" in found["greenflag:registry.url"]


@pytest.mark.parametrize("url", ["localhost/acme", "harbor:5000", "quay.io/acme", "mydocker.io"])
def test_other_registries_are_accepted(url):
    assert stack_settings("namespace", registry={"url": url, "username": "ci"}).registry_url == url
