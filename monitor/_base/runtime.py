"""Process-wide settings and threads, for the commands that handle streams."""

import gc
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from threadpoolctl import threadpool_limits

_LARGE_BLOCK = 16 << 20


def tune_process() -> None:
    # Our matrices are too small to gain from BLAS threads, whose spinning starves other streams.
    threadpool_limits(1)
    # Each record is a short-lived object or two, which would set the collector off constantly.
    gc.freeze()
    gc.set_threshold(100_000)
    # Once glibc has freed a block this large, it keeps smaller ones rather than returning them to
    # the system after every batch, and then faulting them in again.
    bytes(_LARGE_BLOCK)
    # The server's thread waits this long for its turn whenever a worker is busy.
    sys.setswitchinterval(0.001)


def in_background(work: Callable[[], Any]) -> Future[Any]:
    """Runs work on a thread that, unlike an executor's, is not waited for as the process ends."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
