"""Stands in for nvcc, ccache and pip: it turns the .cu files into an installed distribution.

The library has the layout of a CUDA fat binary, but what it holds is noise that no GPU can run.
"""

import argparse
import hashlib
import json
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent


def compile_kernel(source: Path, options: argparse.Namespace) -> bytes:
    flags = f"{options.sm} {options.rounds} {options.size}".encode()
    text = source.read_bytes()
    if b"#error" in text:
        raise SystemExit(f"{source.name}: #error")
    cached = options.cache / hashlib.sha256(flags + text).hexdigest()
    if not cached.exists():
        print(f"compiling {source.name} for sm_{options.sm}", flush=True)
        seed = hashlib.pbkdf2_hmac("sha256", text, flags, options.rounds)
        partial = cached.with_suffix(".partial")
        partial.write_bytes(hashlib.shake_128(seed).digest(options.size))
        partial.rename(cached)
    code = cached.read_bytes()
    entry = struct.pack("<HHIQ12xI32x", 2, 0x101, 64, len(code), options.sm) + code
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


def install(prefix: Path, library: bytes) -> None:
    info = "tinyserve_kernels-1.0.dist-info"
    origin = {"url": SOURCES.as_uri(), "dir_info": {}}
    files = {
        "tinyserve_kernels/ops.so": library,
        f"{info}/METADATA": b"Metadata-Version: 2.1\nName: tinyserve-kernels\nVersion: 1.0\n",
        f"{info}/direct_url.json": json.dumps(origin).encode(),
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in files).encode()
    for name, content in files.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_bytes(content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("sm", "jobs", "rounds", "size"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for name in ("cache", "prefix"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        kernels = pool.map(lambda cu: compile_kernel(cu, options), sorted(SOURCES.glob("*.cu")))
        install(options.prefix, b"".join(kernels))
