"""Waiting for a pod's first processes, which hear from each other through files."""

import math
import signal
import time
from collections.abc import Callable

TICK_SECONDS = 0.02


def wait(done: Callable[[], object], seconds: float = math.inf) -> bool:
    """Whether `done` came true in time."""
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(TICK_SECONDS)
    return True


def watch_for_stop() -> Callable[[], bool]:
    """A function that tells whether the kubelet has asked this process to end."""
    received: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    return lambda: bool(received)
