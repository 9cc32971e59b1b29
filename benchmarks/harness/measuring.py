"""Times one workload after another, on contenders that each have a process and take turns."""

import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np

from harness import catalogue, trial
from harness.contenders import SUBJECT

TURN_SECONDS = 0.1
#: A contender that has had two turns and this many seconds gets no more.
ENOUGH_SECONDS = 1.5
#: The subject at this scale takes its turns as one more contender.
SCALE, LARGER = 10, "larger"


@dataclass
class Row:
    """The figures of one workload."""

    first_seconds: float
    #: For a call, by contender.
    seconds: dict[str, float] = field(default_factory=dict)
    #: The contenders that raised an error, or whose results differ from the subject's.
    failed: list[str] = field(default_factory=list)
    #: The factors by which the larger scale raises the unknowns, the work, the time and the memory.
    growth: list[float] = field(default_factory=list)


@contextmanager
def empty_caches() -> Iterator[dict[str, str]]:
    """The environment for processes that share new caches."""
    with tempfile.TemporaryDirectory() as folder:
        names = ["XDG_CACHE_HOME", "POCL_CACHE_DIR", "ARRAYCTX_CACHE_DIR"]
        yield os.environ | dict.fromkeys(names, folder)


def measure(
    workloads: Sequence[str], others: Sequence[str], rounds: int, grows: bool
) -> Iterator[tuple[str, Row]]:
    """Time each workload on the subject and the *others*, and with *grows* at the larger scale too.

    The subject gets a new process with empty caches each time. The others keep their processes, and
    so import only once.
    """
    with ExitStack() as stack:
        kept = {name: stack.enter_context(_process()) for name in [*others, *[LARGER] * grows]}
        for workload in workloads:
            with empty_caches() as environment, _process(environment) as cold:
                yield workload, _row(workload, {SUBJECT: cold, **kept}, rounds)


def _process(environment: dict[str, str] | None = None) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, _enter, (environment or {},))


def _enter(environment: dict[str, str]) -> None:
    os.environ.update(environment)


def _row(workload: str, processes: dict[str, ProcessPoolExecutor], rounds: int) -> Row:
    # The subject's first call has the machine to itself. The others compile in parallel.
    own = processes[SUBJECT].submit(trial.prepare, SUBJECT, workload, 1).result()
    row, ready = Row(own.first_seconds), {SUBJECT: own}
    jobs = {
        name: process.submit(
            trial.prepare, *((SUBJECT, workload, SCALE) if name == LARGER else (name, workload, 1))
        )
        for name, process in processes.items()
        if name != SUBJECT
    }
    for name, job in jobs.items():
        try:
            if (prepared := job.result()) is not None:
                if name != LARGER:
                    require_close(workload, prepared.results, own.results)
                ready[name] = prepared
        except Exception as error:
            print(f"{workload} on {name} failed: {error!r:.1000}", file=sys.stderr)
            row.failed.append(name)

    spent = Counter[str]()
    for number in range(rounds):
        for name in [each for each in ready if number < 2 or spent[each] < ENOUGH_SECONDS]:
            start = time.perf_counter()
            seconds = processes[name].submit(trial.turn, TURN_SECONDS).result()
            spent[name] += time.perf_counter() - start
            row.seconds[name] = min(seconds, row.seconds.get(name, seconds))
            _let_threads_sleep(processes[name])

    if larger := ready.get(LARGER):
        unknowns = larger.entries / own.entries
        slower = row.seconds.pop(LARGER) / row.seconds[SUBJECT]
        work = unknowns ** catalogue.growth(workload)
        row.growth = [unknowns, work, slower, larger.nbytes / own.nbytes]
    return row


def _let_threads_sleep(process: ProcessPoolExecutor) -> None:
    """Threads of OpenMP and BLAS spin after a call, and would take a core from the next turn."""
    used = process.submit(time.process_time).result()
    for _ in range(30):
        time.sleep(0.01)
        before, used = used, process.submit(time.process_time).result()
        if used - before < 0.004:
            return


def require_close(workload: str, results: Sequence[np.ndarray], own: Sequence[np.ndarray]) -> None:
    for got, want in zip(results, own, strict=True):
        limit = catalogue.tolerance(workload) * abs(want).max()
        if got.shape != want.shape or not abs(got - want).max() <= limit:
            raise ValueError(f"a result of shape {got.shape} differs by more than {limit:.3g}")
