"""Keeps other threads, and signals such as Ctrl-C, out of the bookkeeping of messages."""

from __future__ import annotations

import signal
import threading
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import signal as _signal
else:
    import _signal  # The same functions, without conversions to enums that take ten times as long.

_lock = threading.RLock()
#: The signals by which people, timers and batch systems interrupt a program.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGXCPU")
_SIGNALS = [each.value for each in signal.Signals if each.name in _NAMES]


class Uninterrupted:
    """A context that holds a lock and defers signal handlers. The code in it must not block.

    An exception between an MPI call and the storing of its request would free a buffer that MPI
    still uses.
    """

    def __enter__(self) -> None:
        numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
        self._handlers = {k: each for k in numbers if callable(each := _signal.getsignal(k))}
        self._caught: dict[int, FrameType | None] = {}
        try:
            for number in self._handlers:
                _signal.signal(number, self._caught.__setitem__)
        except BaseException:
            self._restore()
            raise
        _lock.acquire()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _lock.release()
        self._restore()

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        for number, frame in self._caught.items():
            self._handlers[number](number, frame)
