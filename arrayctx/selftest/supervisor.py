"""Has a worker run the cases, replaces it if it crashes or hangs, and prints the report."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import platform
import queue
import signal
import subprocess
import sys
import textwrap
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence

import arrayctx
from arrayctx.selftest import worker
from arrayctx.selftest.worker import JOBS, MARK, Outcome

#: After so many cases have hung, the others are not tried.
MAX_HANGS = 3
#: Making a context may take this many seconds, even if the limit for a case is lower.
START_SECONDS = 120
_PACKAGES = ("numpy", "pyopencl", "loopy", "jax", "jaxlib", "pytato", "ziglang")
_SETTINGS = ("ARRAYCTX_BACKEND", "ARRAYCTX_THREADS", "CC", "PYOPENCL_CTX", "JAX_PLATFORMS")


def select(words: Sequence[str]) -> list[str]:
    """The cases whose names have any of the *words*, or all if there is none."""
    for word in words:
        if not any(word in name for name in JOBS):
            kinds = ", ".join(dict.fromkeys(name.partition(":")[0] for name in JOBS))
            raise ValueError(f"no case has {word!r} in its name. Their kinds are: {kinds}")
    return [name for name in JOBS if not words or any(word in name for word in words)]


def selftest(
    context: str | None, schedule: str | None, names: Sequence[str], seconds: float
) -> bool:
    """Print the report on the cases with these *names*, and return whether none failed."""
    start, states, failed = time.perf_counter(), Counter[str](), []
    print(
        *_describe_environment(), *[f"Schedule: {schedule}"] * bool(schedule), sep="\n", flush=True
    )
    with contextlib.closing(_outcomes(context, schedule, names, seconds)) as outcomes:
        if (made := next(outcomes)).is_failure:
            print("\nFAILED: the context could not be made.", *made.lines, sep="\n")
            return False
        print(*made.lines, "", sep="\n")
        for name, outcome in zip(names, outcomes, strict=True):
            head, text = f"{outcome.state:8} {name}", "\n".join(outcome.lines)
            if outcome.is_failure:
                failed.append(name)
                print(f"{head}\n{textwrap.indent(text, ' ' * 13)}", flush=True)
            else:
                print(f"{head:28} {text}".rstrip(), flush=True)
            states[outcome.state.lower()] += 1
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    verdict = "FAILED" if failed else "PASSED"
    print(f"\n{verdict}: {counts}, in {time.perf_counter() - start:.0f} s.")
    if failed:
        print(f'To run one case again, add: --only "{failed[0]}"')
    return not failed


def _describe_environment() -> Iterator[str]:
    yield f"Self-test of arrayctx {arrayctx.__version__}"
    yield f"System: Python {platform.python_version()} on {platform.platform()}"
    versions = []
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{name} {importlib.metadata.version(name)}")
    yield f"Packages: {', '.join(versions)}"
    if settings := [f"{name}={os.environ[name]}" for name in _SETTINGS if name in os.environ]:
        yield f"Settings: {' '.join(settings)}"


def _outcomes(
    context: str | None, schedule: str | None, names: Sequence[str], seconds: float
) -> Generator[Outcome, None, None]:
    """The outcome of making the context, and then one for each of the *names*."""
    left, hangs, is_first = deque(names), 0, True
    while left and hangs < MAX_HANGS:
        with contextlib.closing(_Worker([context, schedule, list(left)])) as process:
            made = process.outcome(max(seconds, START_SECONDS))
            if is_first:
                yield made
            if made.is_failure:
                yield from (
                    Outcome("NOT RUN", ["the context could not be made again"]) for _ in left
                )
                return
            is_first = False
            while left:
                left.popleft()
                yield (outcome := process.outcome(seconds))
                hangs += outcome.state == "HUNG"
                if outcome.state in ("RAISED", "CRASHED", "HUNG"):
                    break  # The device may be in a bad state, so the rest gets a new process.
    yield from (Outcome("NOT RUN", [f"{MAX_HANGS} cases have hung"]) for _ in left)


class _Worker:
    """The process that runs cases. It uses neither the disk cache nor host evaluation."""

    def __init__(self, request: object) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", worker.__name__],
            env=os.environ | {"ARRAYCTX_CACHE_LIMIT": "0", "ARRAYCTX_HOST_WORK": "0"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        #: The lines of its output, and then None.
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as pipe:  # It may have died already.
            json.dump(request, pipe)

    def outcome(self, seconds: float) -> Outcome:
        """The next outcome. That of a crash or a hang includes the last lines of output."""
        deadline, output = time.monotonic() + seconds, deque[str](maxlen=8)
        while (left := deadline - time.monotonic()) > 0:
            try:
                line = self._lines.get(timeout=left)
            except queue.Empty:
                break
            if line is None:
                return Outcome("CRASHED", [_ending(self._process.wait()), *output])
            if line.startswith(MARK):
                return Outcome(*json.loads(line.removeprefix(MARK)))
            if line.strip():
                output.append(line.rstrip())
        return Outcome("HUNG", [f"it did not end within {seconds:g} s", *output])

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for line in pipe:
                self._lines.put(line)
        self._lines.put(None)


def _ending(status: int) -> str:
    if status < 0:
        return f"the process was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"the process ended with status {status}"
