"""Time everyday NumPy idioms under ``compile`` beside NumPy, to find those that lose."""

import argparse
import functools
import re
import time
from collections.abc import Callable

import numpy as np
from idiom_cases import ARRAYS, IDIOMS

import arrayctx

Clock = Callable[[], float]


def best_time(call: Callable[[], object], clock: Clock, seconds: float) -> float:
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def compare(
    actx: arrayctx.ArrayContext, source: str, clock: Clock, seconds: float
) -> tuple[float, float, float]:
    """The seconds of NumPy, of the compiled idiom, and of its first call."""
    names = sorted(ARRAYS.keys() & re.findall(r"\w+", source))
    *steps, result = source.split("; ")
    text = "\n    ".join([f"def f({', '.join(names)}):", *steps, f"return {result}"])
    plain, ported = {"np": np}, {"np": actx.np}
    exec(text, plain)
    exec(text, ported)
    host = list(map(array_named, names))
    given, compiled = actx.from_numpy(host), actx.compile(ported["f"])
    start = time.perf_counter()
    found = actx.to_numpy(compiled(*given))
    first = time.perf_counter() - start
    np.testing.assert_allclose(found, plain["f"](*host), rtol=1e-3, atol=1e-6)
    theirs = best_time(lambda: plain["f"](*host), clock, seconds)
    return theirs, best_time(lambda: actx.wait(compiled(*given)), clock, seconds), first


@functools.cache
def array_named(name: str) -> np.ndarray:
    return ARRAYS[name](np.random.default_rng(list(name.encode())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", default="lazy-cpu", help="a lazy context")
    parser.add_argument("--only", default="", help="the idioms that match this regular expression")
    parser.add_argument("--below", type=float, default=np.inf, help="show only lower ratios")
    parser.add_argument("--seconds", type=float, default=0.05, help="for each timing")
    parser.add_argument("--cpu-time", action="store_true", help="in place of the time that passes")
    options = parser.parse_args()
    actx = arrayctx.create_array_context(options.on, mutable=True, cache_dir=None)
    clock = time.process_time if options.cpu_time else time.perf_counter
    ratios, firsts = [], []
    for source in filter(re.compile(options.only).search, IDIOMS):
        theirs, ours, first = compare(actx, source, clock, options.seconds)
        ratios.append(theirs / ours)
        firsts.append(first)
        if ratios[-1] < options.below:
            print(
                f"{ratios[-1]:6.2f} {1e3 * ours:8.3f} ms, first call {first:.1f} s: {source}",
                flush=True,
            )
    print(
        f"{len(ratios)} idioms, as multiples of NumPy's speed: geometric mean "
        f"{np.exp(np.log(ratios).mean()):.1f}, least {min(ratios):.2f}, "
        f"{np.less(ratios, 0.8).sum()} below 0.8. The longest first call took {max(firsts):.1f} s."
    )


if __name__ == "__main__":
    main()
