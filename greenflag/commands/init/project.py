"""Writes the files of a new Pulumi project."""

import json
from importlib import resources
from importlib.metadata import Distribution
from pathlib import Path

from greenflag.errors import UserError
from greenflag.settings.schema import stack_schema

TEMPLATE = Path(__file__).parent / "template"
SCHEMA = "greenflag.schema.json"
IGNORED = ("/.venv/", "/.greenflag/", "__pycache__/")


def write_project(folder: Path, requirement: str) -> list[str]:
    """Writes every file or none, and overwrites nothing. Returns their names."""
    files = _files(requirement)
    if taken := [name for name in files if (folder / name).exists()]:
        raise UserError(f"{folder} already has {', '.join(taken)}. Choose an empty folder.")
    try:
        (folder / "policies").mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        with (folder / ".gitignore").open("a") as ignored:
            if ignored.tell():
                ignored.write("\n")  # Its last line may have no line end.
            ignored.writelines(f"{line}\n" for line in IGNORED)
    except OSError as error:
        raise UserError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return [*files, ".gitignore"]


def requirement_for(installed: Distribution) -> str:
    """A pip requirement that installs this same greenflag, which is on no package index.

    Installers record where a package came from, without any password (PEP 610).
    """
    record = installed.read_text("direct_url.json")
    if record is None:
        # It was installed by name, so the user's own index or wheel folder has it.
        return f"{installed.name}=={installed.version}"
    origin = json.loads(record)
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"{installed.name} @ {url}"


def _files(requirement: str) -> dict[str, str]:
    pack = resources.files("greenflag.policies")
    templates = {file.stem: file.read_text("utf-8") for file in sorted(TEMPLATE.glob("*.in"))}
    return {
        **templates,
        **{
            f"policies/{n}": (pack / n).read_text("utf-8")
            for n in ("PulumiPolicy.yaml", "__main__.py")
        },
        "requirements.txt": f"{requirement}\n",
        SCHEMA: json.dumps(stack_schema(), indent=2) + "\n",
    }
