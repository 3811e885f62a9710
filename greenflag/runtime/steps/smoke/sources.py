"""Compares a package's files in the image with the commit's: changed, missing, stale or broken."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import PurePosixPath

from greenflag.errors import RunnerFault
from greenflag.runtime.steps.context import JobContext
from greenflag.runtime.steps.smoke.probe import blob_id
from greenflag.runtime.steps.smoke.report import ImageFiles

SOURCE_SUFFIXES = (".py", ".cu", ".cuh", ".h", ".json", ".jinja", ".jinja2", ".yaml", ".yml")
"""The suffixes that are always read, since the commit may have deleted the last such file."""
BUILD_PRODUCTS = ("_version.py", "*.so", "*.a", "*.cubin", "*.pyc", "*.pyi")
"""Files that any build may add, whether or not git ignores them."""
DOCUMENTATION = (".*", "*.md", "*.rst", "README*")
"""Files that any build may leave out."""
EXAMPLES = 3


class Checkout:
    """What git knows about the job's commit. Paths start at the repository's root."""

    def __init__(self, job: JobContext) -> None:
        self.job = job
        listing = job.git("ls-tree", "-rz", job.commit)
        entries = re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)\0", listing)
        self.files = {path: blob for mode, blob, path in entries if mode.startswith("100")}
        """The blob id of each regular file."""
        self._links = {path for _, _, path in entries} - self.files.keys()

    def is_linked(self, path: str) -> bool:
        """Whether the path is, or lies in, a symbolic link or a submodule."""
        return not self._links.isdisjoint(map(str, (path, *PurePosixPath(path).parents)))

    def has_content(self, path: str, blob: str) -> bool:
        """Whether `blob` is the committed file, or the file as git checked it out.

        The two differ under Git LFS and line-end conversion.
        """
        if self.files[path] == blob:
            return True
        file = self.job.workspace / path
        return path not in self._modified and file.is_file() and blob_id(file.read_bytes()) == blob

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Returns the paths that the repository's .gitignore files match."""
        # JobContext.git takes no input, and exit code 1 only means that nothing matched.
        no_personal_patterns = ("-c", f"core.excludesFile={os.devnull}")
        done = subprocess.run(
            ["git", *no_personal_patterns, "check-ignore", "--no-index", "-z", "--stdin"],
            input=b"".join(os.fsencode(f"./{path}\0") for path in paths),
            cwd=self.job.workspace,
            capture_output=True,
        )
        if done.returncode > 1:
            raise RunnerFault(f"git check-ignore failed: {os.fsdecode(done.stderr).strip()}")
        return {path.removeprefix("./") for path in os.fsdecode(done.stdout).split("\0")[:-1]}

    @cached_property
    def _modified(self) -> set[str]:
        changes = self.job.git("diff", "--name-only", "--no-renames", "-z", self.job.commit)
        return set(changes.split("\0"))


@dataclass(frozen=True)
class PackageSources:
    """One of the engine's `packages`. Paths start at the package's folder."""

    name: str
    folder: str
    checkout: Checkout

    @cached_property
    def committed(self) -> set[str]:
        prefix = self._in_repository("")
        paths = (path for path in self.checkout.files if path.startswith(prefix))
        return {path.removeprefix(prefix) for path in paths}

    @property
    def suffixes(self) -> list[str]:
        """The suffixes of the files that the probe must read."""
        return sorted({*SOURCE_SUFFIXES, *(PurePosixPath(path).suffix for path in self.committed)})

    def faults(self, copies: Mapping[str, ImageFiles]) -> Iterator[str]:
        """Yields a sentence for each fault. `copies` has the files of each installed copy."""
        if not self.committed:
            yield (
                f"The commit has no source in the folder of {self.name}. "
                "Correct the engine's `packages`."
            )
            return
        if not copies:
            yield f"Its Python cannot find the package {self.name}."
        for folder, files in copies.items():
            yield from (f"In {folder}, {fault}" for fault in self._faults_of(files))

    def _faults_of(self, files: ImageFiles) -> Iterator[str]:
        shared = self._except_unproven(self.committed & files.keys())
        total = len(self.committed)
        install = "Have the Dockerfile install the checkout"
        has_content = self.checkout.has_content
        changed = [p for p in shared if not has_content(self._in_repository(p), files[p].blob)]
        if changed:
            yield (
                f"{len(changed)} of {total} files differ from the commit's, such as "
                f"{_examples(changed)}. {install}, or list them in the engine's `unproven`."
            )
        if missing := self._missing(files):
            yield (
                f"{len(missing)} of {total} files are missing, such as {_examples(missing)}. "
                f"{install}, or list them in the engine's `unproven`."
            )
        if stale := self._stale(files):
            yield (
                f"{len(stale)} files are not in the commit, such as {_examples(stale)}. {install} "
                "in place of any earlier copy. If the build generates them, add them to .gitignore "
                "or to the engine's `unproven`."
            )
        if broken := [f"{p}: {error}" for p in shared if (error := files[p].syntax_error)]:
            yield f"{len(broken)} files do not compile on the image's Python: {_examples(broken)}."

    def _missing(self, files: ImageFiles) -> list[str]:
        """Returns the committed files that the image lacks, if it has others of their kind."""
        absent = self._except_unproven(self.committed - files.keys())
        missing = [path for path in absent if not _is_named(path, DOCUMENTATION)]
        if not self.checkout.job.plan.build.ships_all_files:
            shipped = set(map(_kind, files))
            missing = [path for path in missing if _kind(path) in shipped or self._is_module(path)]
        # A .dockerignore often repeats .gitignore, and so drops data that was added by force.
        data = self._ignored(path for path in missing if not path.endswith(".py"))
        return [path for path in missing if path not in data]

    def _stale(self, files: ImageFiles) -> list[str]:
        """Returns the files that are neither committed nor generated, such as deleted modules.

        A checkout may have no history, so generated files are told by .gitignore.
        """
        extra = [
            path
            for path in self._except_unproven(files.keys() - self.committed)
            if PurePosixPath(path).suffix  # Compiled programs have none.
            and not _is_named(path, BUILD_PRODUCTS)
            and not self.checkout.is_linked(self._in_repository(path))
        ]
        generated = self._ignored(extra)
        return [path for path in extra if path not in generated]

    def _is_module(self, path: str) -> bool:
        """Whether the file is importable. Packaging tools leave out other folders of scripts."""
        packages = (str(folder / "__init__.py") for folder in PurePosixPath(path).parents)
        return path.endswith(".py") and all(each in self.committed for each in packages)

    def _except_unproven(self, paths: Iterable[str]) -> list[str]:
        patterns = self.checkout.job.plan.build.unproven
        return [
            path
            for path in paths
            if not any(fnmatch(self._in_repository(path), pattern) for pattern in patterns)
        ]

    def _ignored(self, paths: Iterable[str]) -> set[str]:
        by_full_path = {self._in_repository(path): path for path in paths}
        return {by_full_path[path] for path in self.checkout.ignored(by_full_path)}

    def _in_repository(self, path: str) -> str:
        return path if self.folder == "." else f"{self.folder}/{path}"


def _kind(path: str) -> tuple[PurePosixPath, str]:
    """Folder and suffix, which is how packaging tools select files."""
    return PurePosixPath(path).parent, PurePosixPath(path).suffix


def _is_named(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(PurePosixPath(path).name, pattern) for pattern in patterns)


def _examples(paths: Iterable[str]) -> str:
    return ", ".join(sorted(paths)[:EXAMPLES])
