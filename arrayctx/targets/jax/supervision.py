"""Runs a program on a helper thread, while its caller waits where Python can interrupt it.

A program with callbacks blocks its thread inside XLA, where no signal handler runs, and makes the
callbacks on any of XLA's threads, where JAX logs an exception and raises another. So a callback
only passes its work on to the caller. If that raises, the program is told to stop.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import TypeAlias

from arrayctx.core.dtypes import HostArray

Task: TypeAlias = Callable[[], Sequence[HostArray]]

#: A signal that another thread receives does not end a wait, so each lasts only this many seconds.
_SIGNAL_INTERVAL = 0.1


class Run:
    """One call of a program. Its callbacks find it by the *ticket*, which is positive."""

    def __init__(self, ticket: int) -> None:
        self.ticket, self.is_stopped = ticket, False
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._results: SimpleQueue[Sequence[HostArray] | None] = SimpleQueue()
        self._running = threading.Lock()
        self._error: BaseException | None = None

    def ask_caller(self, task: Task) -> Sequence[HostArray] | None:
        """For one callback at a time: the results of *task*, or None if the run is stopped."""
        if self.is_stopped:
            return None
        self._tasks.put(task)
        return self._results.get()

    def _execute(self, program: Callable[[int], None], retire: Callable[[], None]) -> None:
        with self._running:
            try:
                if not self.is_stopped:
                    program(self.ticket)
            except BaseException as error:
                self._error = error
        retire()
        self._tasks.put(None)

    def _serve(self) -> None:
        while (task := self._next_task()) is not None:
            self._results.put(task())
        if self._error is not None:
            raise self._error

    def _next_task(self) -> Task | None:
        while True:
            with contextlib.suppress(Empty):
                return self._tasks.get(timeout=_SIGNAL_INTERVAL)

    def _stop(self) -> None:
        self.is_stopped = True
        self._results.put(None)
        with self._running:
            self._error = None


class _Helper:
    """A thread that runs one program at a time, always under the same ticket."""

    def __init__(self) -> None:
        self.ticket = next(_tickets)
        self.jobs: SimpleQueue[tuple[Run, Callable[[int], None]]] = SimpleQueue()
        threading.Thread(target=self._work, name="arrayctx-jax", daemon=True).start()

    def _work(self) -> None:
        while True:
            self._do(*self.jobs.get())

    def _do(self, run: Run, program: Callable[[int], None]) -> None:
        _runs[self.ticket] = run
        run._execute(program, self._retire)

    def _retire(self) -> None:
        del _runs[self.ticket]
        _idle.append(self)


_tickets = itertools.count(1)
_runs: dict[int, Run] = {}
_idle: list[_Helper] = []


def run_of(ticket: int) -> Run:
    return _runs[ticket]


def supervise(program: Callable[[int], None]) -> None:
    """Run ``program(ticket)`` to its end, and do its tasks on this thread."""
    try:
        helper = _idle.pop()
    except IndexError:
        helper = None
    helper = helper or _Helper()
    run = Run(helper.ticket)
    try:
        helper.jobs.put((run, program))
        run._serve()
    except BaseException:
        run._stop()
        raise
