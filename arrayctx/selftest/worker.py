"""The process that runs the cases of the self-test on one context.

It reads the context's name, its schedule and the names of the cases as JSON from standard input. It
prints the outcome of making the context, and then that of each case.
"""

from __future__ import annotations

import json
import sys
import traceback
from functools import cached_property
from pathlib import PurePath
from typing import Literal, NamedTuple

import numpy as np

from arrayctx.backends.registry import BACKENDS, create_array_context, name_of
from arrayctx.core.errors import BackendUnavailableError, UnsupportedDTypeError
from arrayctx.selftest import context_cases, numpy_cases, speed
from arrayctx.selftest.case import Case, Data, differences
from arrayctx.targets.base import AnyTarget
from arrayctx.targets.roofline import Roofline

#: Starts each line that is an outcome, to tell it from what drivers print.
MARK = "arrayctx-selftest "

_ALL = [*numpy_cases.CASES, *context_cases.CASES]
_KINDS = list(dict.fromkeys(each.name.partition(":")[0] for each in _ALL))
#: By name. The cases of one kind, such as "linalg", stand together.
JOBS: dict[str, Case | speed.Timing] = {
    each.name: each for each in sorted(_ALL, key=lambda x: _KINDS.index(x.name.partition(":")[0]))
}
JOBS.update({each.name: each for each in speed.TIMINGS})


class Outcome(NamedTuple):
    state: Literal["ok", "skipped", "WRONG", "RAISED", "CRASHED", "HUNG", "NOT RUN"]
    lines: list[str]

    @property
    def is_failure(self) -> bool:
        return self.state not in ("ok", "skipped")


class _Tester:
    def __init__(self, name: str | None, schedule: str | None) -> None:
        options = {} if schedule is None else {"schedule": schedule}
        self.actx = actx = create_array_context(name, **options)
        self.name = name_of(actx)
        pipeline = getattr(actx, "_pipeline", None)
        self._target: AnyTarget | None = pipeline and pipeline.target

    def describe(self) -> list[str]:
        lines = [f"Context: {self.name} on {self.actx.device_name}"]
        if queue := getattr(self.actx, "queue", None):
            device = queue.device
            lines += [
                f"Driver: {device.platform.version}; {device.driver_version}",
                f"Limits: {device.max_work_group_size} work-items and {device.local_mem_size} "
                f"bytes of local memory, {device.max_parameter_size} bytes of arguments",
            ]
        return lines

    def run(self, job: Case | speed.Timing) -> Outcome:
        try:
            if isinstance(job, speed.Timing):
                return Outcome("ok", [speed.measure(job, self.actx, self._roofline)])
            wrong = self._check(job)
            return Outcome("WRONG" if wrong else "ok", wrong)
        except Exception as error:
            if isinstance(error, UnsupportedDTypeError) and not self._has_float64:
                return Outcome("skipped", ["the device has no float64"])
            return Outcome("RAISED", _described(error))

    def _check(self, case: Case) -> list[str]:
        actx, inputs = self.actx, case.inputs(Data(self._has_float64))
        limit = case.memory_limit if self._target and self._target.can_offload else None
        compiled = actx.compile(
            lambda *x: case.program(actx, *x), memory_limit=limit, offload=bool(limit)
        )
        with np.errstate(all="ignore"):
            got = actx.to_numpy(compiled(*(actx.from_numpy(each.copy()) for each in inputs)))
            return differences(got, case.reference(*inputs), case.is_exact)

    @cached_property
    def _has_float64(self) -> bool:
        if BACKENDS[self.name].runtime != "opencl":
            return True
        from arrayctx.targets.opencl.devices import has_float64

        return has_float64(getattr(self.actx, "queue").device)  # noqa: B009

    @cached_property
    def _roofline(self) -> Roofline | None:
        """NumPy, and JAX on a CPU, are compared with what ``lazy-cpu`` measures."""
        if self._target and self._target.roofline:
            return self._target.roofline
        if BACKENDS[self.name].runtime == "jax" and sys.modules["jax"].default_backend() != "cpu":
            return None
        try:
            return _Tester("lazy-cpu", None)._roofline
        except BackendUnavailableError:
            return None


def _described(error: Exception) -> list[str]:
    """The message of *error* and its innermost frames, without the names of the user's folders."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = [
        f"in {x.name}, {'/'.join(PurePath(x.filename).parts[-2:])}:{x.lineno}" for x in frames
    ]
    return [*f"{type(error).__name__}: {error}".splitlines()[:12], *reversed(places)]


def _send(outcome: Outcome) -> None:
    print(f"\n{MARK}{json.dumps(outcome)}", flush=True)


def main() -> None:
    context, schedule, names = json.load(sys.stdin)
    try:
        tester = _Tester(context, schedule)
    except (BackendUnavailableError, TypeError, ValueError) as error:
        return _send(Outcome("RAISED", str(error).splitlines()))
    _send(Outcome("ok", tester.describe()))
    for name in names:
        _send(tester.run(JOBS[name]))
    return None


if __name__ == "__main__":
    main()
