"""Time the workloads on several contexts, each in a process of its own, and print a table.

A time is the best batch of all rounds. Rounds interleave the contexts, so that a noisy spell
does not favour one of them. Compare only figures from one run.
"""

import argparse
import json
import subprocess
import sys
import time

from workloads import WORKLOADS

import arrayctx


def measure(workload: str, backend: str) -> float:
    """The seconds that one call takes."""
    actx = arrayctx.create_array_context(backend)
    step, args = WORKLOADS[workload](actx)
    run = actx.compile(step)

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = run(*args)
        actx.wait(result)
        return (time.perf_counter() - start) / calls

    batch(1)
    calls = max(1, min(1000, int(0.02 / batch(1))))
    times, end = [], time.perf_counter() + 0.7
    while len(times) < 3 or time.perf_counter() < end:
        times.append(batch(calls))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--on", default="lazy-opencl,opencl,lazy-jax,jax,numpy")
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.only, options.on)))
        return

    backends = options.on.split(",")
    print("| ms per step |", " | ".join(backends), "|")
    print("|---" * (1 + len(backends)) + "|")
    for workload in options.only.split(","):
        best = dict.fromkeys(backends, float("inf"))
        for backend in backends * options.rounds:
            command = [sys.executable, __file__, "--child", "--only", workload, "--on", backend]
            best[backend] = min(best[backend], json.loads(subprocess.check_output(command)))
        print(f"| {workload} |", " | ".join(f"{1e3 * t:.3g}" for t in best.values()), "|")


if __name__ == "__main__":
    main()
