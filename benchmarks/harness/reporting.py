"""The tables, the manual's page with its picture, and the README's headline figures."""

import importlib.metadata
import os
import platform
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean, median

from peers.handwritten import FLAGS

import arrayctx
from harness.catalogue import MODULES
from harness.contenders import PEERS, SUBJECT
from harness.measuring import ENOUGH_SECONDS, SCALE, TURN_SECONDS, Row

Rows = dict[str, Row]

_PACKAGES = ["numpy", "numba", "torch", "jax", "loopy", "pyopencl", "pocl-binary-distribution"]


def machine() -> str:
    """The hardware and the versions."""
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _PACKAGES if name in installed)
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    device = arrayctx.create_array_context(SUBJECT).device_name
    return (
        f"Hardware: {os.cpu_count()} cores of {model[1] if model else platform.machine()}. "
        f"`{SUBJECT}` runs on {device}. Versions: {versions}."
    )


def tables(rows: Rows, others: Sequence[str]) -> str:
    """A section for each module that has rows, and one for the growth."""
    sections = []
    for name, module in MODULES.items():
        if own := {each: rows[each] for each in module.WORKLOADS if each in rows}:
            about = module.__doc__.splitlines()[0]
            sections.append(f"## `{name}`\n\n{about}\n\n{_times(own, others)}")
    if grown := {name: row.growth for name, row in rows.items() if row.growth}:
        lines = ([f"`{name}`", *(f"{x:.1f}" for x in factors)] for name, factors in grown.items())
        sections.append(
            f"## Larger problems\n\nThe factors by which `scale={SCALE}` raises each figure on "
            f"`{SUBJECT}`. Memory is that of the plan,\nwith inputs and outputs. Time also grows "
            "where the data no longer fits in a cache.\n\n"
            + _table(["Workload", "Unknowns", "Work", "Time", "Memory"], lines)
        )
    return "\n\n".join(sections)


def write_page(folder: Path, rows: Rows, others: Sequence[str], rounds: int, where: str) -> None:
    """Write ``benchmarks.md`` and its picture."""
    (folder / "benchmarks.md").write_text(_page(rows, others, rounds, where))
    _plot(rows, folder / "benchmarks.png")


def write_headline(readme: Path, rows: Rows) -> None:
    """Replace the README's section on speed."""
    before, heading, after = readme.read_text("utf-8").partition("## Speed\n\n")
    if not heading:
        raise ValueError(f"{readme} has no section '## Speed' for the figures")
    _, next_heading, rest = after.partition("\n## ")
    readme.write_text(f"{before}{heading}{_headline(rows)}\n{next_heading}{rest}", "utf-8")


def _ratios(rows: Rows, other: str) -> dict[str, float]:
    """The subject's speed over that of *other*, on each workload that *other* has run."""
    times = {name: row.seconds for name, row in rows.items()}
    return {name: own[other] / own[SUBJECT] for name, own in times.items() if other in own}


def _times(rows: Rows, others: Sequence[str]) -> str:
    ratios = {other: _ratios(rows, other) for other in others}
    others = [x for x in others if ratios[x] or any(x in row.failed for row in rows.values())]

    def line(name: str, row: Row) -> list[str]:
        cells = [
            f"{_milliseconds(row.seconds[x])} ({ratios[x][name]:.2f})"
            if x in row.seconds
            else "failed" * (x in row.failed)
            for x in others
        ]
        return [
            f"`{name}`",
            _milliseconds(row.seconds[SUBJECT]),
            f"{row.first_seconds:.2f}",
            *cells,
        ]

    def means(label: str, names: Sequence[str]) -> list[str]:
        cells = [
            f"({geometric_mean(ratios[x][name] for name in names):.2f})"
            if ratios[x].keys() >= set(names)
            else ""
            for x in others
        ]
        return [label, "", "", *cells]

    lines = [line(*each) for each in rows.items()]
    if len(rows) > 1 and any(len(each) == len(rows) for each in ratios.values()):
        lines.append(means(f"Mean of all {len(rows)}", list(rows)))
    if 1 < len(in_c := list(ratios.get("C", ()))) < len(rows):
        lines.append(means(f"Mean of the {len(in_c)} in C", in_c))
    return _table(["Workload", SUBJECT, "Its first call, s", *others], lines)


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.3g}" if seconds < 0.1 else f"{1e3 * seconds:.0f}"


def _table(header: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def _headline(rows: Rows) -> str:
    names = {"C": "Hand-written C", "numba": "Loops in numba", "NumPy": "NumPy"}
    lines = [
        [
            names.get(peer, f"`{peer}`"),
            f"**{geometric_mean(ratios):.2f}**",
            f"{min(ratios):.2f} to {max(ratios):.1f}",
            str(len(ratios)),
        ]
        for peer in PEERS
        if (ratios := list(_ratios(rows, peer).values()))
    ]
    firsts = [row.first_seconds for row in rows.values()]
    method = (
        f"These are geometric means for untagged code on `{SUBJECT}`, with {os.cpu_count()} CPU "
        f"cores. With every cache empty, the first call takes {median(firsts):.1f} s in the median "
        f"and {max(firsts):.1f} s at most. `make bench` runs the [benchmarks](doc/benchmarks.md) "
        "on your machine, and writes this section."
    )
    table = _table(["Compared with", "Times as fast", "Range", "Workloads"], lines)
    return f"{table}\n\n{_filled(method)}"


def _filled(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _page(rows: Rows, others: Sequence[str], rounds: int, where: str) -> str:
    return f"""# Benchmarks

`make bench` writes this page. The tables give the milliseconds for one call, and in brackets that
time over `{SUBJECT}`'s: below 1, `{SUBJECT}` loses. Compare only figures from one run.

{_filled(where)}

![The ratios of the tables](benchmarks.png)

{tables(rows, others)}

## Method

- The workloads are plain code without tags, in the modules of `benchmarks/` that the headings name.
- Each contender has a process of its own, and its results must agree with `{SUBJECT}`'s.
- Each has {rounds} turns of {TURN_SECONDS} s or one call, and the best batch of calls counts.
  A slow one stops after two turns and {ENOUGH_SECONDS} s.
- A mean is geometric. It is left out for a contender that lacks one of its row's workloads.
- The first call is timed from `compile` to the result, in a new process with every cache empty.
- C and numba run the loops in `benchmarks/peers/`. The C keeps its outputs between calls, and gcc
  builds it with `{" ".join(FLAGS)}`.
- numba and `torch.compile` take part if they are installed: `.venv/bin/pip install numba torch`.

A part of it prints its tables, and writes nothing:

```sh
python benchmarks/run.py chains heat3d --on C,jax.jit   # modules or workloads; peers or contexts
python benchmarks/run.py solvers --on "" --larger       # only `{SUBJECT}`, at both scales
```
"""


def _plot(rows: Rows, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.25 * len(rows)), layout="constrained")
    axes, heights = figure.subplots(), {name: k for k, name in enumerate(rows)}
    for peer, marker in zip(PEERS, "ovsD^", strict=True):
        if ratios := _ratios(rows, peer):
            at = [heights[name] for name in ratios]
            axes.scatter(list(ratios.values()), at, label=peer, marker=marker, zorder=3)
    for name, module in MODULES.items():
        if own := [heights[each] for each in module.WORKLOADS if each in rows]:
            top = min(own) - 0.5
            axes.axhline(top, color="gray", linewidth=0.8)
            axes.text(1.01, top, name, va="top", transform=axes.get_yaxis_transform())
    axes.axvline(1, color="black")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"time of a peer / time of {SUBJECT}   (left of the line, arrayctx loses)")
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside upper center", ncols=len(PEERS))
    figure.savefig(path, dpi=110)
