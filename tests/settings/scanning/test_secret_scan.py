"""Secrets in ordinary settings are refused and never repeated, and engines' own flags are not."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenflag.settings.problems import SettingsError
from greenflag.settings.scanning.secret_scan import find_in_text, mask, mask_argv, secrets_in
from tests.support.stacks import stack_config, stack_settings

VALUE = "s3cr3t-0123456789abcdef"


def parse(check=None, **engine):
    engines = stack_config("dev")["greenflag:engines"]
    engines["sglang"] |= engine
    engines["sglang"]["checks"][0] |= check or {}
    return stack_settings("dev", engines=engines)


def refusal(check=None, **engine):
    with pytest.raises(SettingsError) as raised:
        parse(check, **engine)
    assert "s3cr3t" not in str(raised.value)
    return raised.value.problems


SECRET_VARIABLES = """
    LICENSE_TOKEN AWS_SECRET_ACCESS_KEY VLLM_API_KEY SGLANG_ADMIN_API_KEY AZURE_STORAGE_ACCOUNT_KEY
    AZURE_STORAGE_SAS_TOKEN HF_TOKEN PGPASSWORD DB_PASS JWT_SECRET GITHUB_PAT licenseKey API_KEY_2
    SSH_KEY_B64 GOOGLE_CREDENTIALS NGC_KEY HF_TOKEN_READ TOKEN_GITHUB API_KEY_PROD SECRET_KEY_BASE
    NO_PROXY_PASSWORD NEW_TOKEN PULL_SECRET DB_PW CREDS JWT AUTH_HEADER TEAMS_WEBHOOK_URL
"""


@pytest.mark.parametrize("name", SECRET_VARIABLES.split())
def test_a_variable_that_is_named_as_a_secret_is_refused(name):
    ((key, message),) = refusal({"env": {name: VALUE}})
    assert key == f"greenflag:engines.sglang.checks[0].env.{name}"
    assert "the check's secretEnv" in message


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", VALUE],
        ["--api-key", VALUE, f"{VALUE}2"],
        ["--api_key=s3cr3t with spaces"],
        ["--ssl-keyfile-password", "s3cr3t"],
        ["--s3-secret-access-key", "/s3cr3tK7MDENG/bPxRfiCYzAbCdEfGh12345678"],
        ["--model-loader-extra-config", '{"aws": {"secret_access_key": "s3cr3t"}}'],
        ["--config", json.dumps({"inner": json.dumps({"password": "s3cr3t"})})],
        ['--config={"api_keys": ["s3cr3t"]}'],
        ["--kv-transfer-config.extra.password=s3cr3t"],
        ["--store=redis://:s3cr3t@cache:6379"],
        ["--index=https://ci:a@s3cr3t@example.com/simple"],
        ["--index=https://ci:a/s3cr3t@example.com/simple"],
        [f"https://{VALUE}@example.com/repository.git"],
        [f"https://example.com/model?sv=2024&sig={VALUE}"],
        ["https://example.com/model?access_token=s3cr3t&a=b"],
        ["--proxy=me:s3cr3t@proxy.example.com:3128"],
        ["--header", "Authorization: Bearer s3cr3t"],
        ["--header=X-Api-Key: s3cr3t"],
        ["sh", "-c", "export DB_PASSWORD='s3cr3t'; serve"],
        ["sh", "-c", "serve --port 1 --api-key s3cr3t"],
        ["sh", "-c", "curl -u me:s3cr3t example.com"],
        ["curl", "-u", "me:s3cr3t", "example.com"],
        ["--header", "X-Api-Key:s3cr3t"],
        ["sh", "-c", "docker login -u me -p s3cr3t example.com"],
        ["sh", "-c", "aws configure set aws_secret_access_key s3cr3t"],
        ["sh", "-c", "echo 'machine example.com login me password s3cr3t' > .netrc"],
        ["python", "-c", "API_KEY = 's3cr3t'"],
        [f"--notify=https://discord.com/api/webhooks/1/{VALUE}"],
        ["dckr_pat_" + VALUE],
    ],
    ids=" ".join,
)
def test_a_secret_in_a_command_line_is_refused_and_can_be_masked(words):
    keys = {key.rpartition("[")[0] for key, _ in refusal({"args": words})}
    assert keys == {"greenflag:engines.sglang.checks[0].args"}
    masked = mask_argv(words)
    assert "s3cr3t" not in " ".join(masked)
    assert (secrets_in(masked), mask_argv(masked)) == (set(), masked)


@pytest.mark.parametrize(
    ("engine", "key", "place"),
    [
        (
            {"buildArgs": {"INDEX": "https://ci:s3cr3t@a.example"}},
            "buildArgs.INDEX",
            "buildSecrets",
        ),
        ({"buildArgs": {"DB_PASSWORD": 31415926}}, "buildArgs.DB_PASSWORD", "buildSecrets"),
        ({"extraStages": "FROM a\nENV NPM_TOKEN s3cr3t"}, "extraStages", "buildSecrets"),
        ({"serve": {"env": {"A_TOKEN": "s3cr3t"}}}, "serve.env.A_TOKEN", "secretEnv"),
        ({"serve": {"command": ["a", "--token", "s3cr3t"]}}, "serve.command[2]", "secretEnv"),
        ({"serve": {"health": "/health?token=s3cr3t"}}, "serve.health", "secretEnv"),
        ({"repository": "https://me:s3cr3t@github.com/acme/a"}, "repository", "greenflag:tokens"),
        (
            {"baseImage": {"context": ".", "buildArgs": {"A_TOKEN": "s3cr3t"}}},
            "baseImage.buildArgs.A_TOKEN",
            "the fork's own build",
        ),
    ],
)
def test_every_free_text_is_searched_and_the_remedy_fits_it(engine, key, place):
    (problem,) = refusal(**engine)
    assert problem.key == f"greenflag:engines.sglang.{key}"
    assert place in problem.message


@pytest.mark.parametrize(
    "check",
    [
        {"env": ["API_KEY=s3cr3t"]},
        {"env": {"API_KEY=s3cr3t": None}},
        {"envv": {"API_KEY": "s3cr3t"}},
        {"args": "--api-key s3cr3t"},
        {"args": [{"api-key": "s3cr3t"}]},
        {"secretEnv": {"A": "https://me:s3cr3t@example.com"}},
    ],
)
def test_a_secret_in_a_malformed_setting_is_not_repeated(check):
    assert refusal(check)


# Flags and variables of SGLang 1.0.1 and vLLM 0.36.0 whose names come closest to a secret's.
ENGINE_FLAGS = """
    --tokenizer=Qwen/Qwen3-8B --tokenizer-mode=slow --max-num-batched-tokens=131072 --hf-token
    --max-total-tokens=16384 --speculative-token-map=acme/map.pt
    --kt-max-deferred-experts-per-token=2
    --num-experts-per-token=8 --bucket-time-to-first-token=0.05 --seed-token=151643 --key-file=a.pem
    --ssl-keyfile=/certs/key --hicache-storage-key-scheme=unified --grouping-skip-keys=rank,step
    --dump-requests-exclude-meta-keys=routed_experts --pass-config={"fuse_allreduce_rms":true}
    --inductor-passes={"post_grad_custom_post_pass":"acme.fuse"} --allowed-headers=["Authorization"]
    --hf-overrides={"eos_token":"</s>","pad_token":"[PAD]","image_token":"IMG"} --allow-credentials
    served-name --gsp-send-routing-key --otlp-traces-endpoint=grpc://collector:4317
    --image=nvcr.io/nvidia/pytorch:26.01@sha256:0123456789abcdef --source=ssh://git@example.com/a
    --wheel=https://example.com:8443/a.git@v1 --api-key=$API_KEY --token-file=/run/token
    --hicache-storage-backend-extra-config={"prefetch_timeout_per_ki_token":0.25}
    --hf-overrides={"cls_token":null} --inductor-passes={"my_pass":"acme.passes.fuse"}
"""
ENGINE_VARIABLES = {
    "MAX_TOKENS": "131072",
    "TOKENIZERS_PARALLELISM": "false",
    "SGLANG_USE_AITER_FP8_PER_TOKEN": "1",
    "SGLANG_UNIBOOST_ALPHA_US_PER_TOKEN": "12.5",
    "SGLANG_LOG_DECODE_GRAPH_KEY": "True",
    "SGLANG_INIT_NEW_TOKEN_RATIO": "0.7",
    "VLLM_MAX_STOP_TOKEN_IDS": "128",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_TOKEN_PATH": "{cache}/token",
    "GOOGLE_APPLICATION_CREDENTIALS": "/var/run/key.json",
    "OPENAI_API_KEY": "EMPTY",
    "AUTH_LIBRARY_COMMIT": "0123456789abcdef0123456789abcdef01234567",
    "CACHE_KEY": "0123456789abcdef0123",
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True,max_split_size_mb:512",
}


def test_engines_own_flags_and_variables_are_accepted():
    check = {"args": ENGINE_FLAGS.split(), "env": ENGINE_VARIABLES, "secretEnv": {"TOKEN": "mine"}}
    stages = 'FROM a\nRUN --mount=type=secret,id=token A_TOKEN="$(cat /run/secrets/token)" make'
    settings = parse(check, extraStages=stages, buildSecrets={"token": "a"}, checkoutToken="b")
    assert settings.engines["sglang"].tokens == ["a", "b", "mine"]


def test_a_test_command_can_hold_prose_and_a_short_option_with_its_value():
    assert parse({"command": ["pytest", "-k not slow"]})
    assert parse({"command": ["sh", "-c", "pytest && echo PASS: all good"]})


@given(st.text("abcXYZ019+/_-.", min_size=8, max_size=40).map("s3{}q".format))
def test_masking_hides_the_whole_value_and_nothing_else(value):
    for form in ("a --password={} b", '{{"api_key": "{}", "n": 1}}', "ftp://me:{}@example.com/a"):
        assert mask(form.format(value)) == form.format("[secret]")


@pytest.mark.parametrize("unit", ["a=", "://a:", "token=", "a", '"a":"', "curl ", "eyJ", "A1_"])
def test_the_largest_settings_are_searched_quickly(unit):
    started = time.process_time()
    list(find_in_text(unit * (128 * 1024 // len(unit))))
    assert time.process_time() - started < 3
