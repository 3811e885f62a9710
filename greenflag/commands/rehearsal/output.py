"""Writes a rehearsal's state, and the files that it would commit, to the output folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from greenflag.commands.rehearsal.run import committed_files
from greenflag.errors import UserError


def write(state: Mapping[str, Any], out: Path) -> list[Path]:
    """Replaces the previous rehearsal's files with this one's. Other files in `out` stay."""
    previous = _previous_files(out)
    files = {out / "state.json": json.dumps(state, indent=2) + "\n", **_files(state, out)}
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        for path in previous - files.keys():
            path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename}: {error.strerror}. Change --out."
        ) from error
    return list(files)


def _previous_files(out: Path) -> set[Path]:
    """The files that the state in `out` lists, or none if no rehearsal wrote a state there."""
    try:
        return set(_files(json.loads((out / "state.json").read_bytes()), out))
    except (OSError, ValueError, LookupError, TypeError, UserError):
        return set()


def _files(state: Mapping[str, Any], out: Path) -> dict[Path, str]:
    files = {out / "repos" / name: text for name, text in committed_files(state).items()}
    for path in files:
        if not path.resolve().is_relative_to((out / "repos").resolve()):
            raise UserError(f"{path} is outside its repository. Correct the file's path.")
    return files
