"""examples/sample-fork as a git repository, and the engine settings that build it."""

import re
import shutil
import subprocess
from pathlib import Path

SAMPLE_FORK = Path(__file__).resolve().parents[2] / "examples/sample-fork"


def sample_engine(base_image, checks, repository="tinyserve", **build_args):
    """An entry of greenflag:engines. COMPILE_ROUNDS and KERNEL_BYTES size the compile step."""
    return {
        "repository": repository,
        "target": "serve",
        "buildArgs": {"BASE_IMAGE": base_image, "SM": "{sm}", "JOBS": "{jobs}", **build_args},
        "kernels": {"sources": ["kernels"], "libraries": {"tinyserve-kernels": "*.so"}},
        "serve": {"command": ["python3", "-m", "tinyserve", "--port={port}", "--name={name}"]},
        "checks": checks,
    }


class Fork:
    """A new repository at `path`, on `main`, whose one commit is a copy of `source`."""

    def __init__(self, path, source=SAMPLE_FORK):
        self.path = Path(path)
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, self.path, ignore=ignore, dirs_exist_ok=True)
        self.git("init", "--initial-branch=main")
        self.commit("Start")

    def git(self, *arguments):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        command = ["git", *author, "-c", "commit.gpgSign=false", *arguments]
        done = subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self, subject="Change", **knobs):
        """Commits the tree, after setting knobs such as FAULT="die". Returns the commit."""
        for name, value in knobs.items():
            self.replace("tinyserve/knobs.py", rf"(?m)^{name} = .*$", f"{name} = {value!r}")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")

    def edit_python(self, subject="Edit Python"):
        self.append("tinyserve/__init__.py", f"# After {self.git('rev-parse', 'HEAD')}\n")
        return self.commit(subject)

    def edit_kernel(self, subject="Edit a kernel"):
        self.append("kernels/add.cu", f"// After {self.git('rev-parse', 'HEAD')}\n")
        return self.commit(subject)

    def append(self, name, text):
        with (self.path / name).open("a") as file:
            file.write(text)

    def replace(self, name, pattern, replacement):
        text, count = re.subn(pattern, lambda _: replacement, (self.path / name).read_text())
        assert count, f"{name} does not hold {pattern}"
        (self.path / name).write_text(text)
