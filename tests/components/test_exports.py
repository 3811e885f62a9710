"""What `greenflag.components` offers, and what it costs to import."""

import dataclasses
import re
import subprocess
import sys

import pytest

import components
import greenflag.components
from tests.support.stacks import ROOT

NAMES = greenflag.components.__all__


@pytest.mark.parametrize("name", NAMES)
def test_the_top_level_folder_and_the_package_give_the_same_objects(name):
    assert getattr(components, name) is getattr(greenflag.components, name)


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError, match="GpuPool"):
        from greenflag.components import GpuPool  # noqa: F401


def test_a_program_loads_only_the_provider_sdks_of_the_components_that_it_uses():
    program = "import sys; from greenflag.components import GpuNodePool; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert {name for name in modules if re.fullmatch(r"pulumi_\w+", name)} == {"pulumi_gcp"}


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("Args")])
def test_the_manual_names_every_argument(name):
    page = (ROOT / "docs/reference/components.md").read_text()
    section = page.partition(f"\n## {name.removesuffix('Args')}\n")[2].partition("\n## ")[0]
    fields = dataclasses.fields(getattr(greenflag.components, name))
    assert [field.name for field in fields if f"`{field.name}`" not in section] == []


def test_only_the_pipeline_imports_the_stacks_settings():
    sources = (ROOT / "components").rglob("*.py")
    importers = [path for path in sources if re.search(r"\bSettings\b", path.read_text())]
    assert {path.parent.name for path in importers} == {"pipeline"}
