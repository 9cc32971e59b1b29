"""Time everyday NumPy idioms, or random programs, under ``compile`` beside NumPy."""

import argparse
import functools
import random
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from idiom_arrays import ARRAYS

import arrayctx

Clock = Callable[[], float]
IDIOMS = re.findall(r"^[^#\n].*", Path(__file__).with_name("idioms.txt").read_text(), re.MULTILINE)
#: A random program is timed only if one of its arrays has at least this many entries.
LARGE = 100_000
#: In a program that takes fewer seconds than this, the fixed cost of a call matters.
BRIEF = 50e-6


class Program(NamedTuple):
    """Statements and a result, separated by semicolons, in the names of some arrays."""

    source: str
    arrays: Mapping[str, np.ndarray]
    label: str

    def function(self, names: Mapping[str, object]) -> Callable[..., np.ndarray]:
        *steps, result = self.source.split("; ")
        lines = [f"def function({', '.join(self.arrays)}):", *steps, f"return {result}"]
        scope = {**names}
        exec("\n    ".join(lines), scope)
        return eval("function", scope)


def idioms() -> Iterator[Program]:
    for source in IDIOMS:
        names = sorted(ARRAYS.keys() & re.findall(r"\w+", source))
        yield Program(source, {name: array_named(name) for name in names}, source)


@functools.cache
def array_named(name: str) -> np.ndarray:
    return ARRAYS[name](np.random.default_rng(list(name.encode())))


def random_programs(seeds: range) -> Iterator[Program]:
    """The tests' random programs, cut down to one result and the steps that it needs."""
    from random_programs import random_program

    for seed in seeds:
        case = random_program(random.Random(seed), large=1)
        *steps, results = case.source.split("; ")
        kept = [results.split(", ")[0]]
        for step in reversed(steps):
            if step.split(" = ")[0] in re.findall(r"\w+", " ".join(kept)):
                kept.insert(0, step)
        source = "; ".join(kept)
        arrays = {name: x for name, x in case.arrays.items() if name in re.findall(r"\w+", source)}
        if any(x.size >= LARGE for x in arrays.values()):
            specs = ", ".join(f"{name}: {x.dtype}{list(x.shape)}" for name, x in arrays.items())
            yield Program(source, arrays, f"seed {seed}: {source} with {specs}")


def await_idle_threads() -> None:
    """Wait for BLAS's threads, which spin after a call and would slow the next timing."""
    for _ in range(200):
        spent = time.process_time()
        time.sleep(0.005)
        if time.process_time() - spent < 0.001:
            return


def best_time(
    call: Callable[[], object], wait: Callable[[object], object], clock: Clock, seconds: float
) -> float:
    """The least time for a call, in batches of a millisecond or so."""
    times, calls, deadline = [], 1, time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = clock()
        for _ in range(calls - 1):
            call()
        wait(call())
        times.append((clock() - start) / calls)
        calls = 1 + int(1e-3 / max(times[-1], 1e-5))
    return min(times)


def compare(
    actx: arrayctx.ArrayContext,
    program: Program,
    scopes: tuple[Mapping[str, object], Mapping[str, object]],
    timer: Callable[..., float],
) -> tuple[float, float, float]:
    """The seconds of NumPy, of the compiled program, and of its first call."""
    plain, ported = map(program.function, scopes)
    host = list(program.arrays.values())
    given, compiled = actx.from_numpy(host), actx.compile(ported)
    start = time.perf_counter()
    found = actx.to_numpy(compiled(*given))
    first = time.perf_counter() - start
    await_idle_threads()
    ours = timer(lambda: compiled(*given), actx.wait)
    expected = plain(*host)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4, err_msg=program.label)
    # A compiled function returns an array of its own, so NumPy must copy a view too.
    is_view = np.ndim(expected) and not (expected.flags.forc and expected.flags.writeable)
    is_view = is_view or any(np.may_share_memory(expected, x) for x in host)
    return timer(lambda: plain(*host).copy() if is_view else plain(*host), id), ours, first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", default="lazy-cpu", help="a lazy context")
    parser.add_argument("--random", action="store_true", help="time random programs instead")
    parser.add_argument("--first", type=int, default=0, help="the number of the first program")
    parser.add_argument("--count", type=int, default=len(IDIOMS), help="how many programs")
    parser.add_argument("--only", default="", help="those that match this regular expression")
    parser.add_argument("--below", type=float, default=np.inf, help="show only lower ratios")
    parser.add_argument("--seconds", type=float, default=0.05, help="for each timing")
    parser.add_argument("--cpu-time", action="store_true", help="measure CPU time, not wall time")
    parser.add_argument("--cache", help="a folder for the compiled programs")
    options = parser.parse_args()
    actx = arrayctx.create_array_context(
        options.on, mutable=not options.random, cache_dir=options.cache
    )
    clock = time.process_time if options.cpu_time else time.perf_counter
    timer = functools.partial(best_time, clock=clock, seconds=options.seconds)
    numbers = range(options.first, options.first + options.count)
    scopes: tuple[Mapping[str, object], Mapping[str, object]] = {"np": np}, {"np": actx.np}
    programs = (each for number, each in enumerate(idioms()) if number in numbers)
    if options.random:
        sys.path.append(str(Path(__file__).parents[1] / "test"))
        from oracle import NAMES, REFERENCE

        scopes = {"np": np, **REFERENCE}, {"np": np, **{x: getattr(actx.np, x) for x in NAMES}}
        programs = random_programs(numbers)
    ratios, firsts, briefs = [], [], 0
    for program in (each for each in programs if re.search(options.only, each.label)):
        with np.errstate(all="ignore"):
            theirs, ours, first = compare(actx, program, scopes, timer)
        ratios.append(theirs / ours)
        firsts.append(first)
        briefs += ratios[-1] < 0.8 and theirs < BRIEF
        if ratios[-1] < options.below:
            times = f"{1e3 * ours:8.3f} ms, first call {first:.1f} s"
            print(f"{ratios[-1]:6.2f} {times}: {program.label}", flush=True)
    if not ratios:
        parser.error("--first, --count and --only leave no program to time")
    print(
        f"{len(ratios)} programs, as multiples of NumPy's speed: geometric mean "
        f"{np.exp(np.log(ratios).mean()):.1f}, least {min(ratios):.2f}, "
        f"{np.less(ratios, 0.8).sum()} below 0.8, of which NumPy does {briefs} in under "
        f"{1e6 * BRIEF:.0f} µs. The longest first call took {max(firsts):.1f} s."
    )


if __name__ == "__main__":
    main()
