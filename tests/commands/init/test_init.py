import json
from importlib.metadata import Distribution

import jsonschema
import pytest
from click.testing import CliRunner

from greenflag.cli import main
from greenflag.clients.pulumi_cli.project import Project
from greenflag.commands.init.project import requirement_for
from greenflag.settings.reading.stack_file import read_stack_file
from greenflag.stack.fleet.cpu_pools import cpu_pools
from greenflag.stack.validation.parse import parse_settings
from greenflag.stack.validation.warnings import warnings
from tests.support.stacks import ROOT


def init(folder):
    return CliRunner().invoke(main, ["init", str(folder)], catch_exceptions=False)


def test_each_stack_that_it_writes_passes_the_settings_and_the_schema_beside_it(tmp_path):
    folder = tmp_path / "infra"
    assert init(folder).exit_code == 0
    project = Project(folder)
    assert project.name == "greenflag"  # So that a key set without its namespace is ours.
    assert list(project.stack_files) == ["dev", "prod"]
    for name, file in project.stack_files.items():
        schema = file.read_text().splitlines()[0].partition("$schema=")[2]
        config = read_stack_file(file)
        jsonschema.validate({"config": config}, json.loads((folder / schema).read_text()))
        assert not list(warnings(parse_settings(config, name)))


def test_it_writes_the_same_program_that_this_repository_deploys(tmp_path):
    init(tmp_path)
    assert (tmp_path / "__main__.py").read_text() == (ROOT / "__main__.py").read_text()


def test_its_reserved_node_and_a_builder_stay_up_with_their_caches(tmp_path):
    init(tmp_path)
    settings = parse_settings(read_stack_file(tmp_path / "Pulumi.prod.yaml"), "prod")
    assert settings.gke_pools["b200"].min_nodes == 1
    assert cpu_pools(settings)["build"].min_nodes == 1


def test_it_writes_nothing_when_any_file_is_in_the_way(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    result = init(tmp_path)
    assert result.exit_code == 1
    assert "requirements.txt" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_it_adds_to_a_gitignore_that_is_there(tmp_path):
    (tmp_path / ".gitignore").write_text("*.pem")
    assert init(tmp_path).exit_code == 0
    assert (tmp_path / ".gitignore").read_text().split()[:2] == ["*.pem", "/.venv/"]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (None, "greenflag==1.2"),
        ({"url": "file:///src", "dir_info": {"editable": True}}, "greenflag @ file:///src"),
        (
            {
                "url": "ssh://git@example.com/infra",
                "vcs_info": {"vcs": "git", "commit_id": "abc", "requested_revision": "main"},
                "subdirectory": "greenflag",
            },
            "greenflag @ git+ssh://git@example.com/infra@abc#subdirectory=greenflag",
        ),
    ],
)
def test_the_requirement_points_at_where_the_package_came_from(tmp_path, record, expected):
    (tmp_path / "METADATA").write_text("Name: greenflag\nVersion: 1.2\n")
    if record:
        (tmp_path / "direct_url.json").write_text(json.dumps(record))
    assert requirement_for(Distribution.at(tmp_path)) == expected
