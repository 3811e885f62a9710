"""Fails the build if NVIDIA's torch, or a package that is compiled against it, is replaced."""

import hashlib
import json
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

FAMILY = ("torch", "torchvision", "torchaudio", "triton", "pytorch-triton")
HERE = Path(__file__).parent


def installed() -> dict[str, list[str]]:
    """The version of each, and a hash of its files: another build can have the same version."""
    found = {}
    for name in FAMILY:
        try:
            package = distribution(name)
        except PackageNotFoundError:
            continue
        files = (package.read_text("RECORD") or "").encode()
        found[name] = [package.version, hashlib.sha256(files).hexdigest()]
    return found


def record() -> None:
    packages = installed()
    if "torch" not in packages:
        raise SystemExit("The base image has no torch.")
    (HERE / "torch.json").write_text(json.dumps(packages))
    pins = (f"{name}=={version}\n" for name, (version, _) in packages.items())
    (HERE / "constraints.txt").write_text("".join(pins))


def verify() -> None:
    now = installed()
    for name, original in json.loads((HERE / "torch.json").read_text()).items():
        if now.get(name) != original:
            raise SystemExit(f"The base image's {name} {original[0]} was replaced or removed.")


if __name__ == "__main__":
    {"record": record, "verify": verify}[sys.argv[1]]()
