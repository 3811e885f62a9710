import json

import pytest

from greenflag.settings import secrets
from greenflag.settings.problems import SettingsError
from greenflag.stack.validation.parse import decode, parse_settings
from tests.support.keys import app_key
from tests.support.stack_ci import CI
from tests.support.stacks import stack_config

ENCRYPTED = [f"greenflag:{name}" for name in secrets.SECRETS]


def refusal(stack="dev", encrypted=ENCRYPTED, **overrides):
    config = stack_config(stack, **{"githubAppKey": app_key(), **overrides})
    with pytest.raises(SettingsError) as raised:
        parse_settings(config, stack, encrypted)
    return raised.value


@pytest.mark.parametrize(
    "save",
    [
        lambda pem: pem.replace("\n", "\r\n"),
        lambda pem: pem.replace("\n", "\\n"),
        lambda pem: '"' + pem.replace("\n", "\\r\\n") + '"',
        lambda pem: "\ufeff" + pem.rstrip(),
        lambda pem: pem.replace("\n", "\n    "),
    ],
    ids=["crlf", "escaped", "json", "bom", "indented"],
)
def test_a_key_as_people_paste_it_gives_the_clean_key(save):
    config = stack_config("dev", githubAppKey=save(app_key()))
    parse_settings(config, "dev", ENCRYPTED)
    assert secrets.given(config) == {"githubAppKey": app_key()}


def test_a_password_that_looks_like_json_stays_as_it_is():
    password = '{"type": "service_account"}'
    config = decode({"greenflag:registryPassword": password, "greenflag:tokens": '{"a": "b"}'})
    assert secrets.given(config) == {"registryPassword": password, "tokens.a": "b"}


def test_each_missing_secret_comes_with_the_command_that_sets_it():
    engines = stack_config("namespace")["greenflag:engines"]
    engines["sglang"]["buildSecrets"] = {"git": "Flash_Attention"}
    found = dict(refusal("namespace", githubAppKey=" ", engines=engines).problems)
    assert {key: message.partition("Run: ")[2] for key, message in found.items()} == {
        "greenflag:githubAppKey": "pulumi config set --secret greenflag:githubAppKey < app.pem",
        "greenflag:registryPassword": "pulumi config set --secret greenflag:registryPassword",
        "greenflag:tokens.flash-attention": (
            "pulumi config set --secret --path greenflag:tokens.flash-attention"
        ),
    }


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"githubAppKey": "hunter2"}, "not an unencrypted RSA private key"),
        ({"webhookUrl": "hunter2"}, "not an http or https address"),
        ({"hubToken": "hunter2" * 10_000}, "over 48 KiB"),
        ({"tokens": {"a.b": "hunter2", "a_b": "hunter2"}}, "two spellings"),
        ({"tokens": "hunter2"}, "has no name"),
        ({"registryPassword": "hunter2-first\nhunter2-second"}, "must be one"),
        ({"hubToken": "hunter2-first\rhunter2-second"}, "must be one"),
        ({"webhookUrl": "https://example.com/hunter2\n1"}, "must be one"),
        ({"tokens": {"a": "login {\n  password hunter2\n}"}}, "a line of under 8 characters"),
        ({"hubToken": "hunter2", "encrypted": ["greenflag:githubAppKey"]}, "in plain text"),
        ({"hubTokn": "hunter2"}, "Did you mean hubToken?"),
        ({"runnerVersion": {"secure": "hunter2"}}, "holds a secret"),
        (
            {"runnerVersion": "hunter2", "encrypted": [*ENCRYPTED, "greenflag:runnerVersion"]},
            "holds a secret",
        ),
    ],
)
def test_a_bad_secret_is_named_and_never_shown(overrides, cause):
    error = refusal(**overrides)
    assert len(error.problems) == 1
    assert cause in str(error)
    assert "hunter2" not in str(error)


def test_a_json_secret_goes_on_one_line_and_a_key_keeps_its_lines():
    document = {"type": "service_account", "private_key": app_key()}
    pem = "-----BEGIN KEY-----\n" + "A" * 64 + "\nAQ==\n-----END KEY-----"
    saved = json.dumps(document, indent=2).replace("\n", "\r\n")
    config = stack_config(
        "dev", githubAppKey=app_key(), registryPassword=saved, tokens={"json": saved, "pem": pem}
    )
    parse_settings(config, "dev", ENCRYPTED)
    given = secrets.given(config)
    for path in ("registryPassword", "tokens.json"):
        assert [json.loads(line) for line in given[path].splitlines()] == [document]
    assert given["tokens.pem"] == pem


def test_a_checks_secret_must_be_set():
    engines = stack_config("dev")["greenflag:engines"]
    engines["sglang"]["checks"][0]["secretEnv"] = {"LICENSE_TOKEN": "License"}
    assert [key for key, _ in refusal(engines=engines).problems] == ["greenflag:tokens.license"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("github:token", "hunter2"),
        ("github:token", {"secure": "hunter2"}),
        ("github:appAuth", '{"id": "1", "pemFile": "hunter2"}'),
        ("github:appAuth.pemFile", "hunter2"),
        ("gcp:credentials", '{"private_key": "hunter2"}'),
        ("gcp:accessToken", "hunter2"),
        ("gcp:externalCredentials", {"identityToken": "hunter2"}),
        ("docker:registryAuth", [{"address": "example.com", "password": "hunter2"}]),
        ("docker:keyMaterial", "hunter2"),
        ("kubernetes:kubeconfig", "users:\n- user: {token: hunter2}"),
    ],
)
def test_a_providers_credential_is_refused_only_where_pull_requests_could_read_it(key, value):
    parse_settings(stack_config("dev", **{key: value}), "dev")
    error = refusal(ci=CI, **{key: value})
    assert [each.key for each in error.problems] == [key]
    assert "revoke" in str(error)
    assert "hunter2" not in str(error)


def test_the_path_of_a_kubeconfig_is_no_credential():
    config = stack_config("dev", ci=CI, **{"kubernetes:kubeconfig": "~/.kube/config"})
    assert parse_settings(config, "dev").ci
