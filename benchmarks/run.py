"""Time the workloads on arrayctx and on whichever peers are installed, and report for the manual.

Each figure comes from a process of its own, whose result is checked against NumPy's. Rounds
interleave the contenders, so that a noisy spell does not favour one of them.
"""

import argparse
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import handwritten
import more_workloads
import numpy as np
import workloads
from contenders import CONTEXTS, PEERS, context_for, takes_part

import arrayctx

WORKLOADS = workloads.WORKLOADS | more_workloads.WORKLOADS
SUBJECT = "lazy-cpu"
SECONDS = 0.5


def measure(workload: str, contender: str) -> float:
    """The seconds for one call, in the best batch."""
    actx = context_for(contender)
    step, args = WORKLOADS[workload](actx)
    run = handwritten.bind(workload, step, args) if contender == "C" else actx.compile(step)

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = run(*args)
        actx.wait(result)
        return (time.perf_counter() - start) / calls

    batch(1)
    calls = max(1, min(1000, int(0.02 / batch(1))))
    times, end = [], time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        times.append(batch(calls))

    reference, reference_args = WORKLOADS[workload](context_for("NumPy"))
    for got, want in zip(run(*args), reference(*reference_args), strict=True):
        tolerance = np.finfo(want.dtype).eps ** 0.7 * abs(want).max()
        np.testing.assert_allclose(actx.to_numpy(got), want, rtol=0, atol=tolerance)
    return min(times)


def table(times: dict[str, dict[str, float]], contenders: list[str]) -> str:
    """Milliseconds, each with its ratio to the subject's, and the means of those ratios."""

    def cell(row: dict[str, float], contender: str) -> str:
        if contender not in row:
            return ""
        ratio = f" ({row[contender] / row[SUBJECT]:.2f})" if contender != SUBJECT else ""
        return f"{1e3 * row[contender]:.3g}{ratio}"

    def mean(contender: str) -> str:
        ratios = [row[contender] / row[SUBJECT] for row in times.values() if contender in row]
        return f"({statistics.geometric_mean(ratios):.2f})" if contender != SUBJECT else ""

    rows = [
        ["Workload", *contenders],
        ["---"] * (1 + len(contenders)),
        *([f"`{name}`", *(cell(row, each) for each in contenders)] for name, row in times.items()),
        ["Geometric mean", *map(mean, contenders)],
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot(times: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for peer, marker in zip(PEERS, "osD^", strict=True):
        points = [
            (row[peer] / row[SUBJECT], k) for k, row in enumerate(times.values()) if peer in row
        ]
        if points:
            axes.scatter(*zip(*points, strict=True), label=peer, marker=marker, zorder=3)
    axes.axvline(1, color="black")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(times)), list(times))
    axes.set_xlabel(f"time of a peer / time of {SUBJECT}   (left of the line, arrayctx loses)")
    axes.invert_yaxis()
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside upper center", ncols=len(PEERS))
    figure.savefig(path, dpi=110)


def page(times: dict[str, dict[str, float]], contenders: list[str], rounds: int) -> str:
    packages = ["numpy", "loopy", "pyopencl", "pocl-binary-distribution", "jax", "torch"]
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in packages if name in installed)
    device = arrayctx.create_array_context(SUBJECT).device_name
    return f"""# Benchmarks

`make bench` writes this page. It gives the milliseconds for one step, and in brackets that time
over `{SUBJECT}`'s: below 1, `{SUBJECT}` loses.

{table(times, contenders)}

![The ratios of the table](benchmarks.png)

The workloads are plain code without tags, in `benchmarks/`. C is `handwritten.c`, built by gcc
with OpenMP and `-O3 -march=native`. A time is the best batch of calls in {SECONDS} s, over {rounds}
round{"s" * (rounds > 1)} of a process for each contender. Compare only figures from one run.

Hardware: {os.cpu_count()} cores. `{SUBJECT}` runs on {device}.

Versions: {versions}.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--on", default=",".join(PEERS + CONTEXTS[1:]), help=f"besides {SUBJECT}")
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--write", type=Path, help="the folder for benchmarks.md and its plot")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.only, options.on)))
        return

    times: dict[str, dict[str, float]] = {}
    asked = list(dict.fromkeys([SUBJECT, *options.on.split(",")]))
    for workload in options.only.split(","):
        print(f"timing {workload}", file=sys.stderr)
        best = times[workload] = {}
        for contender in [each for each in asked if takes_part(each, workload)] * options.rounds:
            command = [sys.executable, __file__, "--child", "--only", workload, "--on", contender]
            seconds = json.loads(subprocess.check_output(command).splitlines()[-1])
            best[contender] = min(seconds, best.get(contender, seconds))
    contenders = [each for each in asked if any(each in row for row in times.values())]
    print(table(times, contenders))
    if options.write:
        (options.write / "benchmarks.md").write_text(page(times, contenders, options.rounds))
        plot(times, options.write / "benchmarks.png")


if __name__ == "__main__":
    main()
