"""Stands in for SGLang's compiled kernels, which it imports on a CPU too but does not call."""

from collections.abc import Callable


def __getattr__(name: str) -> Callable[..., None]:
    if name.startswith("__"):
        raise AttributeError(name)

    def kernel(*_: object, **__: object) -> None:
        raise NotImplementedError(f"The lab has no compiled kernel {name}.")

    return kernel
