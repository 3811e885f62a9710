"""Writing a new project."""

import json
from importlib import resources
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
            ignored.write("\n" * bool(ignored.tell()) + "".join(f"{line}\n" for line in IGNORED))
    except OSError as error:
        raise UserError(f"Cannot write {error.filename}: {error.strerror}.") from error
    return [*files, ".gitignore"]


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
