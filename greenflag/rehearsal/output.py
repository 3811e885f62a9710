"""What a rehearsal leaves behind: its state, and the files that it would commit."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from greenflag.errors import Refused
from greenflag.rehearsal.run import committed_files


def clear(out: Path) -> None:
    """Removes what the last rehearsal wrote and nothing else, since `out` can be any folder."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        for path in _files(json.loads((out / "state.json").read_bytes()), out):
            path.unlink(missing_ok=True)
        (out / "state.json").unlink()


def write(state: Mapping[str, Any], out: Path) -> list[Path]:
    files = {out / "state.json": json.dumps(state, indent=2) + "\n", **_files(state, out)}
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    except OSError as error:
        raise Refused(f"Cannot write {error.filename}: {error.strerror}. Change --out.") from error
    return list(files)


def _files(state: Mapping[str, Any], out: Path) -> dict[Path, str]:
    files = {out / "repos" / name: text for name, text in committed_files(state).items()}
    for path in files:
        if not path.resolve().is_relative_to((out / "repos").resolve()):
            raise Refused(f"{path} is outside its repository. Correct the file's path.")
    return files
