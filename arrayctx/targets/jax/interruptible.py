"""Runs a program on a worker thread, while its caller waits where Python can interrupt it.

A program with callbacks blocks its thread inside XLA, where no signal handler runs. XLA makes the
callbacks on any of its own threads, where JAX logs an exception and raises another. So a callback
only passes its work on to the calling thread. If an exception is raised there, by that work or by
Ctrl-C, the program is told to stop.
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
    """One call of a program. Its callbacks find it by its *run_id*, which is positive."""

    def __init__(self, run_id: int) -> None:
        self.run_id, self.is_stopped = run_id, False
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._results: SimpleQueue[Sequence[HostArray] | None] = SimpleQueue()
        self._running = threading.Lock()
        self._error: BaseException | None = None

    def ask_caller(self, task: Task) -> Sequence[HostArray] | None:
        """The results of *task* on the calling thread, or None if the run has been stopped.

        Only one callback at a time may ask.
        """
        if self.is_stopped:
            return None
        self._tasks.put(task)
        return self._results.get()

    def _execute(self, program: Callable[[int], None], retire: Callable[[], None]) -> None:
        """On the worker: run *program*, and then tell the caller that no more tasks will come."""
        with self._running:
            try:
                if not self.is_stopped:
                    program(self.run_id)
            except BaseException as error:
                self._error = error
        retire()
        self._tasks.put(None)

    def _serve(self) -> None:
        """On the caller: do the callbacks' tasks until the program ends, and raise its error."""
        while (task := self._next_task()) is not None:
            self._results.put(task())
        if self._error is not None:
            raise self._error

    def _next_task(self) -> Task | None:
        while True:
            with contextlib.suppress(Empty):
                return self._tasks.get(timeout=_SIGNAL_INTERVAL)

    def _stop(self) -> None:
        """On the caller: release any waiting callback, and wait until the program has stopped."""
        self.is_stopped = True
        self._results.put(None)
        with self._running:
            self._error = None


class _Worker:
    """A thread that runs one program at a time, always under the same id."""

    def __init__(self) -> None:
        self.run_id = next(_run_ids)
        self.jobs: SimpleQueue[tuple[Run, Callable[[int], None]]] = SimpleQueue()
        threading.Thread(target=self._work, name="arrayctx-jax", daemon=True).start()

    def _work(self) -> None:
        while True:
            self._do(*self.jobs.get())

    def _do(self, run: Run, program: Callable[[int], None]) -> None:
        """Do one job. Its locals end with it, so an idle worker holds no program's arrays."""
        _runs[self.run_id] = run
        run._execute(program, self._retire)

    def _retire(self) -> None:
        del _runs[self.run_id]
        _idle.append(self)


_run_ids = itertools.count(1)
_runs: dict[int, Run] = {}
_idle: list[_Worker] = []


def run_of(run_id: int) -> Run:
    return _runs[run_id]


def run_interruptibly(program: Callable[[int], None]) -> None:
    """Run ``program(run_id)`` to its end, and do the tasks of its callbacks on this thread."""
    try:
        worker = _idle.pop()
    except IndexError:
        worker = None
    worker = worker or _Worker()
    run = Run(worker.run_id)
    try:
        worker.jobs.put((run, program))
        run._serve()
    except BaseException:
        run._stop()
        raise
