"""Keeps other threads, and Ctrl-C, out of the bookkeeping of messages."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_lock = threading.RLock()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """The handlers of SIGINT and SIGTERM run only after the block, which must not wait.

    An exception between an MPI call and the storing of its request would lose a packet.
    """
    numbers = signal.SIGINT, signal.SIGTERM
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {k: each for k in numbers if is_main and callable(each := signal.getsignal(k))}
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
