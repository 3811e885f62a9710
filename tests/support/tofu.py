"""Google's own provider validation, run offline on the inputs of Pulumi resources."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.support.stacks import ROOT

PROVIDER = "registry.terraform.io/hashicorp/google"
PREFIXES = {
    "artifactregistry": "artifact_registry",
    "projects": "project",
    "serviceaccount": "service_account",
}


class Tofu:
    """It only ever runs `init` from a folder, `providers schema` and `validate`."""

    def __init__(self, program, folder: Path):
        self.program, self.folder = program, folder
        required = {"required_providers": {"google": {"source": PROVIDER}}}
        (folder / "provider.tf.json").write_text(json.dumps({"terraform": required}))
        self._run("init", f"-plugin-dir={ROOT / '.tools/test/plugins'}").check_returncode()
        schemas = json.loads(self._run("providers", "schema", "-json").stdout)
        self.schemas = schemas["provider_schemas"][PROVIDER]["resource_schemas"]

    def _run(self, *args):
        env = {"HOME": str(self.folder), "PATH": os.environ["PATH"]}
        return subprocess.run(
            [self.program, *args], cwd=self.folder, env=env, capture_output=True, text=True
        )

    def complaints(self, resources):
        """The errors and warnings for pairs of a type token and its inputs."""
        config = {}
        for index, (token, inputs) in enumerate(resources):
            kind = _kind(token)
            config.setdefault(kind, {})[f"r{index}"] = _block(inputs, self.schemas[kind]["block"])
        text = json.dumps({"resource": config}, indent=1).replace("${", "$${").replace("%{", "%%{")
        (self.folder / "main.tf.json").write_text(text)
        report = json.loads(self._run("validate", "-json").stdout)
        return [f"{each['summary']}: {each.get('detail')}" for each in report["diagnostics"]]


def _snake(name):
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name.replace("IAM", "Iam")).lower()


def _kind(token):
    module, name = re.fullmatch(r"gcp:(\w+)/\w+:(\w+)", token).groups()
    kind = f"google_{PREFIXES.get(module, module)}_{_snake(name)}"
    return kind.replace("account_account", "account")


def _block(inputs, schema):
    """Pulumi writes names in camel case, and makes those of repeated blocks plural."""
    blocks, known = schema.get("block_types", {}), schema.get("attributes", {})
    result = {}
    for key, value in inputs.items():
        name = _snake(key)
        spellings = (name, re.sub("ies$", "y", name), name.removesuffix("s"))
        name = next((each for each in spellings if each in blocks or each in known), name)
        if name in blocks:
            items = value if isinstance(value, list) else [value]
            value = [_block(item, blocks[name]["block"]) for item in items]
        result[name] = value
    return result
