"""Turns a check's deadline and SIGTERM into exceptions, so that its container is removed."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from greenflag.errors import Inconclusive

SHARE_OF_TIMEOUT = 0.95
"""The share of the job's time limit that a check may use. GitHub's timeout reports no outcome."""


class _OutOfTime(KeyboardInterrupt):
    """Like Ctrl-C, it passes through an event loop and every `except Exception`."""


@contextmanager
def interruptible(minutes: float) -> Iterator[None]:
    """Interrupts the block on SIGTERM, and raises Inconclusive shortly before `minutes` are up."""

    def out_of_time(*_: object) -> None:
        raise _OutOfTime

    # A cancelled job gets SIGINT, and a pod that is stopped or preempted SIGTERM.
    before = {
        signal.SIGTERM: signal.signal(signal.SIGTERM, signal.default_int_handler),
        signal.SIGALRM: signal.signal(signal.SIGALRM, out_of_time),
    }
    signal.setitimer(signal.ITIMER_REAL, minutes * 60 * SHARE_OF_TIMEOUT)
    try:
        yield
    except _OutOfTime:
        raise Inconclusive(
            f"The check did not end within its {minutes:g} minutes (`timeoutMinutes`)."
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in before.items():
            signal.signal(number, handler)
