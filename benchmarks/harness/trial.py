"""What a contender's process does. It holds one workload at a time."""

import time
from dataclasses import dataclass

import numpy as np

from harness import contenders
from harness.catalogue import WORKLOADS

#: Calls are timed in batches of about this many seconds.
BATCH_SECONDS = 0.01


@dataclass
class Prepared:
    """What is known after the first call."""

    first_seconds: float
    #: The entries of its arguments and results, and on arrayctx the bytes of its plan.
    entries: int
    nbytes: int
    results: list[np.ndarray]


class Trial:
    def __init__(self, contender: str, workload: str, scale: float) -> None:
        self.actx = contenders.context_for(contender)
        step, self.args = WORKLOADS[workload](self.actx, scale)
        start = time.perf_counter()
        self.run = contenders.compiled(contender, self.actx, workload, step, self.args)
        self.results = self.actx.wait(self.run(*self.args))
        self.first_seconds, self.calls = time.perf_counter() - start, 1

    def batch(self) -> float:
        """The seconds for a call."""
        calls, start = self.calls, time.perf_counter()
        for _ in range(calls):
            result = self.run(*self.args)
        self.actx.wait(result)
        seconds = (time.perf_counter() - start) / calls
        self.calls = max(1, int(BATCH_SECONDS / seconds))
        return seconds


_trials: list[Trial] = []


def prepare(contender: str, workload: str, scale: float) -> Prepared | None:
    """None if *contender* has no version of *workload*. Results come back only at scale 1."""
    _trials.clear()
    if not contenders.takes_part(contender, workload):
        return None
    _trials.append(trial := Trial(contender, workload, scale))
    entries = sum(int(np.prod(getattr(x, "shape", ()))) for x in (*trial.args, *trial.results))
    blocks: dict[int, int] = {}
    for each in trial.run.plan(*trial.args).buffers if contender == contenders.SUBJECT else ():
        blocks[each.allocation] = max(each.nbytes, blocks.get(each.allocation, 0))
    results = [np.array(trial.actx.to_numpy(x)) for x in trial.results] if scale == 1 else []
    trial.results = ()
    return Prepared(trial.first_seconds, entries, sum(blocks.values()), results)


def turn(seconds: float) -> float:
    """The time for a call in the best batch, of at least one."""
    (trial,), end = _trials, time.perf_counter() + seconds
    best = trial.batch()
    while time.perf_counter() < end:
        best = min(best, trial.batch())
    return best
