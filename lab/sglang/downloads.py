"""Downloads SGLang's files, the model and a base image's packages, once each, into `.tools/lab`."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from lab.cache import CACHE, cached
from lab.debian import root_archive
from lab.image_builder import image_builder
from lab.images import ROOT
from lab.process import run
from tools.install_programs import install_packages

SGLANG = "sglang==1.0.1"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac"

PYTHON = "3.11"
# conda-forge's torch is built for the CPU. PyPI's would bring 4 GB of CUDA libraries.
CONDA_PACKAGES = (
    f"python {PYTHON}.*",
    "numpy 2.3.*",
    "pip",
    "pytorch ==2.13.0 cpu*",
    "torchvision ==0.28.0 cpu*",
)
PREFIX = "/opt/env"
BASE_IMAGE = f"{ROOT}COPY env {PREFIX}\nENV PATH={PREFIX}/bin:$PATH\n"

HERE = Path(__file__).parent
UV_INSTALL = (
    *(Path(sys.executable).with_name("uv"), "pip", "install", "--no-deps", "--only-binary=:all:"),
    *(f"--python-version={PYTHON}", "--python-platform=x86_64-manylinux_2_34"),
)


def write_fork(folder: Path) -> None:
    """Lays out SGLang's released files as its repository has them, with the lab's Dockerfile."""
    wheel = cached("sglang", SGLANG, lambda out: run(*UV_INSTALL, f"--target={out}", SGLANG))
    # The Rust extensions are build products, and SGLang falls back to Python without them.
    built = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(wheel / "sglang", folder / "python/sglang", ignore=built)
    shutil.copytree(HERE / "fork", folder, ignore=built, dirs_exist_ok=True)


def model_folder() -> Path:
    def download(folder: Path) -> None:
        patterns = ["*.json", "*.safetensors", "*.txt"]
        snapshot_download(MODEL, revision=MODEL_COMMIT, local_dir=folder, allow_patterns=patterns)

    return cached("model", (MODEL, MODEL_COMMIT), download)


def base_image() -> Path:
    """An OCI layout of Debian with SGLang's dependencies."""
    requirements, debian = HERE / "requirements.txt", root_archive()

    def build(layout: Path) -> None:
        with tempfile.TemporaryDirectory(dir=CACHE) as name:
            context = Path(name)
            shutil.copy(debian, context)
            asyncio.run(install_packages(CONDA_PACKAGES, context / "env", PREFIX))
            python = f"--python={context}/env/bin/python"
            run(*UV_INSTALL, python, "--compile-bytecode", f"--requirements={requirements}")
            with image_builder() as builder:
                builder.build(BASE_IMAGE, context, layout)

    recipe = (BASE_IMAGE, CONDA_PACKAGES, requirements.read_text(), debian)
    return cached("sglang_base", recipe, build, keep=1)
