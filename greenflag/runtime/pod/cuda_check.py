"""Writes to each GPU through the CUDA driver API, reads the value back, and prints the GPU count.

The GPU probe runs this file as a child process: a broken driver can hang or crash its caller, and
a CUDA context would hold GPU memory during the check. It needs no CUDA toolkit.
"""

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

WORDS = 1 << 18
PATTERN = 0x5AC3A53C


class CudaError(Exception):
    """A driver call failed, or a GPU gave back other data than it was given."""


class Driver:
    """libcuda, with its error codes raised as CudaError."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")

    def call(self, function: str, *arguments: object) -> None:
        if code := self._library[function](*arguments):
            name = c_char_p()
            self._library.cuGetErrorName(code, byref(name))
            raise CudaError(f"{function} gave {(name.value or b'error').decode()} ({code})")


def check_device(driver: Driver, ordinal: int) -> None:
    device, context, address = c_int(), c_void_p(), c_uint64()
    copy = (c_uint32 * WORDS)()
    size = c_size_t(ctypes.sizeof(copy))
    driver.call("cuDeviceGet", byref(device), ordinal)
    driver.call("cuDevicePrimaryCtxRetain", byref(context), device)
    driver.call("cuCtxSetCurrent", context)
    # cuda.h maps the plain names to these. The library's plain ones take 32-bit addresses.
    driver.call("cuMemAlloc_v2", byref(address), size)
    driver.call("cuMemsetD32_v2", address, c_uint32(PATTERN), c_size_t(WORDS))
    driver.call("cuMemcpyDtoH_v2", copy, address, size)
    driver.call("cuDevicePrimaryCtxRelease_v2", device)
    if set(copy) != {PATTERN}:
        raise CudaError("its memory did not hold what was written")


def check_devices() -> int:
    """Checks every GPU that CUDA lists, and returns their number."""
    driver, count = Driver(), c_int()
    driver.call("cuInit", 0)
    driver.call("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        try:
            check_device(driver, ordinal)
        except CudaError as error:
            raise CudaError(f"on CUDA device {ordinal}, {error}") from error
    return count.value


if __name__ == "__main__":
    try:
        print(check_devices())
    except (CudaError, OSError) as failure:
        sys.exit(str(failure))
