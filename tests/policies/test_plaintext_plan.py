"""no-plaintext-secrets, for programs that render a workflow or build an image by themselves."""

import pytest

from greenflag.audit.model import UNKNOWN
from greenflag.audit.tokens import FILE_TYPE
from greenflag.settings.stack import Settings
from greenflag.stack.workflows.engine import engine_workflow
from tests.support.policies import resource, violations
from tests.support.stacks import stack_settings


def workflow(check, **engine):
    values = stack_settings("dev").model_dump(exclude_unset=True)
    values["engines"]["sglang"] |= engine
    values["engines"]["sglang"]["checks"][0].update(check)
    content = engine_workflow(Settings.model_validate(values), "sglang").render()
    return resource(FILE_TYPE, file=".github/workflows/a.yml", content=content)


def image(**arguments):
    return resource("docker:index/image:Image", build={"args": arguments})


@pytest.mark.parametrize(
    ("leak", "says"),
    [
        (workflow({"env": {"LICENSE_TOKEN": "s3cr3t"}}), "settings.env.LICENSE_TOKEN holds"),
        (workflow({"args": ["--api-key", "s3cr3t"]}), "settings.args.1 holds"),
        (workflow({}, buildArgs={"INDEX": "https://a:s3cr3t@b"}), "build.args.INDEX holds"),
        (image(NPM_TOKEN="s3cr3t"), "build argument NPM_TOKEN holds"),
    ],
    ids=["env", "args", "buildArgs", "image"],
)
def test_a_secret_is_named_and_not_repeated(leak, says):
    message = violations("no-plaintext-secrets", leak)
    assert says in message
    assert "s3cr3t" not in message


def test_the_names_of_secrets_are_no_secrets():
    named = workflow({"secretEnv": {"LICENSE_TOKEN": "license"}}, buildSecrets={"token": "git"})
    assert violations("no-plaintext-secrets", named, image(A_TOKEN=UNKNOWN, MAX_TOKENS="9")) == ""
