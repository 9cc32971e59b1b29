"""Keeps other threads, and signals such as Ctrl-C, out of the bookkeeping of messages."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_lock = threading.RLock()
#: The signals by which people, timers and batch systems interrupt a program.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGXCPU")
_SIGNALS = [each for each in signal.Signals if each.name in _NAMES]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Signal handlers run only after the block, which must not wait.

    An exception between an MPI call and the storing of its request would free a buffer that MPI
    still uses.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {k: each for k in _SIGNALS if is_main and callable(each := signal.getsignal(k))}
    caught: dict[int, FrameType | None] = {}
    try:
        for number in handlers:
            signal.signal(number, caught.__setitem__)
        with _lock:
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, handler in handlers.items():
            if number in caught:
                handler(number, caught[number])
