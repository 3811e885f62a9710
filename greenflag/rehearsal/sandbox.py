"""A folder in which the engine runs a project, apart from the user's state and credentials."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from greenflag.errors import Refused

PASSPHRASE = "rehearsal"
"""It guards only throwaway values, and lets anyone open a rehearsal's state."""
INHERITED = ("PATH", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
RUNTIME = {"name": "python", "options": {"toolchain": "pip"}}


def find_project(start: Path) -> Path:
    """The nearest folder with a Pulumi.yaml, as the Pulumi CLI finds it."""
    for folder in (start, *start.parents):
        if (folder / "Pulumi.yaml").is_file():
            return folder
    raise Refused(f"There is no Pulumi.yaml in or above {start}. `greenflag init` writes one.")


def find_pulumi() -> str:
    """The pinned CLI that `make` put beside this environment, or else the one on the PATH."""
    pinned = Path(sys.prefix).parent / ".tools/bin"
    if found := shutil.which("pulumi", path=pinned) or shutil.which("pulumi"):
        return found
    raise Refused("The Pulumi CLI is not on the PATH. See https://www.pulumi.com/docs/install/")


def write_yaml(path: Path, document: Any) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.width = sys.maxsize
    yaml.dump(document, path)


class Sandbox:
    def __init__(self, project: Path, folder: Path) -> None:
        self.folder = folder
        declared = _read_project(project / "Pulumi.yaml")
        self.project_name = str(declared["name"])
        main = project / declared.get("main", "")
        self.program = main.parent if main.is_file() else main
        self.python = _python(project, declared["runtime"])
        (folder / "home").mkdir(parents=True, exist_ok=True)
        # Its backend and its plugins are left out, so nothing real can be reached through them.
        kept = {key: declared[key] for key in ("name", "config") if key in declared}
        write_yaml(folder / "Pulumi.yaml", {**kept, "runtime": RUNTIME, "main": str(main)})

    def environment(self) -> dict[str, str]:
        """Built from nothing, with an empty home, since credentials hide in both."""
        return {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            "HOME": str(self.folder / "home"),
            "USER": "rehearsal",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PULUMI_BACKEND_URL": f"file://{self.folder}",
            "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
            "PULUMI_DEBUG_COMMANDS": "true",  # For --event-log.
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
            "PULUMI_PYTHON_CMD": self.python,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }

    def policy_pack(self, source: Path) -> Path:
        """The pack as it is, but run by the program's Python: its own may not be set up yet."""
        pack = self.folder / "packs" / source.name
        shutil.rmtree(pack, ignore_errors=True)
        shutil.copytree(source, pack, ignore=shutil.ignore_patterns(".*", "venv", "__pycache__"))
        declared = _read_project(source / "PulumiPolicy.yaml")
        write_yaml(pack / "PulumiPolicy.yaml", {**declared, "runtime": "python"})
        return pack


def _read_project(path: Path) -> dict[str, Any]:
    try:
        declared = YAML(typ="safe", pure=True).load(path)
    except (OSError, YAMLError) as error:
        raise Refused(f"Cannot read {path}: {error}") from error
    runtime = declared.get("runtime") if isinstance(declared, dict) else None
    runtime = runtime if isinstance(runtime, dict) else {"name": runtime}
    if runtime.get("name") != "python":
        raise Refused(f"{path} does not declare `runtime: python`. Only Python can be rehearsed.")
    return {"name": path.parent.name, **declared, "runtime": runtime}


def _python(project: Path, runtime: dict[str, Any]) -> str:
    """The project's own, once its environment exists."""
    own = project / (runtime.get("options") or {}).get("virtualenv", ".venv") / "bin/python"
    return str(own) if own.exists() else sys.executable
