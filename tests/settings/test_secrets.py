import pytest

from greenflag.settings import secrets
from greenflag.settings.parse import decode, parse_settings
from greenflag.settings.problems import SettingsError
from tests.support.keys import app_key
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
