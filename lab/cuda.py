"""Compiles the stand-in for NVIDIA's driver libraries from `libcuda.c`."""

import tempfile
from functools import cache
from pathlib import Path

from lab.process import run

SOURCE = Path(__file__).with_name("libcuda.c")


@cache
def library(soname: str, **settings: object) -> bytes:
    """Compiles a library of this name. `settings` are the macros at the top of the source."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, soname)
        # With no libc linked in, it loads in an image of any distribution.
        options = ("-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", f"-Wl,-soname,{soname}")
        macros = (f"-D{name}={value}" for name, value in settings.items())
        run("gcc", *options, *macros, SOURCE, "-o", output)
        return output.read_bytes()
