"""Every example of settings in the manual and in examples/.

One with `github:owner` is a whole stack. Any other replaces those keys of the prod stack.
"""

import re
import textwrap

import pytest
from ruamel.yaml import YAML

from greenflag.commands.rehearsal.fake_cloud import FakeCloud
from greenflag.commands.rehearsal.run import prepare, rehearse, stage
from greenflag.errors import UserError
from greenflag.settings.problems import SettingsError
from greenflag.settings.reading.stack_file import read_stack_file
from tests.support.rehearsal import copy_project, rehearse_project
from tests.support.stacks import ROOT, STACK_FILES, stack_config

BLOCK = re.compile(r"^ *```ya?ml\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def find_examples():
    for file in sorted(ROOT.glob("examples/**/Pulumi.*.yaml")):
        if not file.with_name("Pulumi.yaml").exists():  # A program of its own has its own test.
            yield str(file.relative_to(ROOT)), read_stack_file(file)
    for page in [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/**/*.md")),
        *ROOT.glob("examples/*/*.md"),
    ]:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            source = textwrap.dedent(block[1])
            if re.search(r"^config:", source, re.MULTILINE):
                line = text.count("\n", 0, block.start()) + 1
                yield f"{page.relative_to(ROOT)}:{line}", YAML(typ="safe").load(source)["config"]


EXAMPLES = dict(find_examples())


def whole(example):
    return example if "github:owner" in example else stack_config("prod") | example


def fits(example, others):
    if example.keys() & others.keys() or "github:owner" in example | others:
        return False
    try:
        return bool(prepare(whole(example | others), "prod"))
    except SettingsError:
        return False


def shared_stacks():
    """A rehearsal takes many seconds, so examples of different keys share one."""
    already_rehearsed = [stack_config(name) for name in STACK_FILES]
    stacks = []
    for place, example in sorted(EXAMPLES.items(), key=lambda item: -len(item[1])):
        if whole(example) in already_rehearsed:
            continue
        found = next((stack for stack in stacks if fits(example, stack[1])), None)
        if not found:
            stacks.append(found := ([], {}))
        found[0].append(place)
        found[1].update(example)
    return stacks


@pytest.mark.parametrize("place", EXAMPLES)
def test_an_example_has_valid_settings_by_itself(place):
    assert prepare(whole(EXAMPLES[place]), "prod").settings.engines


@pytest.mark.slow
def test_every_example_passes_a_rehearsal(tmp_path, program, subtests):
    program("pulumi")
    project = copy_project(tmp_path / "project")
    stacks = shared_stacks()
    assert stacks
    for index, (places, example) in enumerate(stacks):
        with subtests.test(", ".join(places)):
            inputs = prepare(whole(example), "prod")
            for base in filter(None, (e.base_image for e in inputs.settings.engines.values())):
                dockerfile = project / base.context / base.dockerfile  # The reader's own file.
                dockerfile.parent.mkdir(parents=True, exist_ok=True)
                dockerfile.touch()
            stack = stage(project, "prod", tmp_path / str(index), inputs, FakeCloud())
            assert rehearse(stack, inputs).results[-1].changes == []


@pytest.mark.slow
def test_a_pool_alone_passes_a_rehearsal_and_is_held_to_the_gpu_limit(tmp_path, program):
    program("pulumi")
    source = ROOT / "examples/node-pool-only"
    rehearsed = rehearse_project(source, tmp_path / "within")
    (pool,) = rehearsed.resources("gcp:container/nodePool")
    assert pool["inputs"]["nodeConfig"]["labels"] == rehearsed.outputs["nodeSelector"]
    assert (pool["inputs"]["cluster"], rehearsed.outputs["maxGpus"]) == ("inference", 16)

    with pytest.raises(UserError, match="gpu-quota"):
        rehearse_project(
            source, tmp_path / "over", config={"greenflag:limits": {"gpus": {"b200": 8}}}
        )
