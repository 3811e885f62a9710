"""Writes an image's build context, the same from a checkout as from a wheel on any machine."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

Name = Literal["runner", "dind"]

HERE = Path(__file__).parent
PACKAGE = HERE.parent
RUNNER_BASE = "ghcr.io/actions/actions-runner"

DEPLOYMENT_ONLY = {
    *("components", "doctor", "images", "manifests", "monitoring", "policies", "pulumi_cli"),
    *("rehearsal", "resources", "review", "scaffold"),
}
"""Packages that no job imports. A change to one of them must not replace every runner."""
DEPLOYMENT_COMMANDS = {
    f"cli/{name}.py"
    for name in ("caches", "doctor", "drift", "init", "preview", "rehearse", "stack")
}
"""Modules that import those packages. The command line lists only the commands that it has."""
SIDECAR_IMPORTS = ("__init__", "cache", "environment", "handover", "waiting")


def stage(name: Name, folder: Path) -> None:
    """Leaves `folder` holding exactly the context, with its Dockerfile as `Dockerfile`.

    The provider hashes names, modes and contents, so the umask and line endings must not show.
    Files that are right are left alone, since another stack's `up` may be reading them.
    """
    sources = {"Dockerfile": HERE / f"{name}.Dockerfile"}
    sources |= {path.name: path for path in (HERE / name).iterdir() if _is_source(path)}
    sources |= {f"greenflag/{path.relative_to(PACKAGE).as_posix()}": path for path in _code(name)}
    targets = {folder / relative: source for relative, source in sources.items()}
    folders = {parent for target in targets for parent in target.parents}

    for path in sorted(folder.rglob("*"), reverse=True):
        if path not in targets and path not in folders:
            path.rmdir() if path.is_dir() else path.unlink()
    for target, source in targets.items():
        content = source.read_bytes().replace(b"\r\n", b"\n")
        if not target.exists() or target.read_bytes() != content:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def _is_source(path: Path) -> bool:
    return path.suffix in (".py", ".sh", ".json", ".toml", ".txt") and not path.name.startswith(".")


def _code(name: Name) -> Iterator[Path]:
    if name == "dind":
        yield PACKAGE / "__init__.py"
        yield from (PACKAGE / f"pod/{module}.py" for module in SIDECAR_IMPORTS)
        yield from (PACKAGE / "pod/sidecar").glob("*.py")
        return
    for path in PACKAGE.rglob("*"):
        inside = path.relative_to(PACKAGE)
        left_out = inside.parts[0] in DEPLOYMENT_ONLY or inside.as_posix() in DEPLOYMENT_COMMANDS
        if _is_source(path) and not left_out:
            yield path
