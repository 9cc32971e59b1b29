"""Schedules a graph for this processor, and builds its library."""

from __future__ import annotations

import platform
from collections.abc import Sequence

from arrayctx.graph import Graph, Node
from arrayctx.loops.cpu import CPUSchedule
from arrayctx.schedule.options import ScheduleOptions
from arrayctx.schedule.plan import make_plan
from arrayctx.targets.base import BuildOptions, Observer
from arrayctx.targets.compiled_plan import CompiledPlan, Label
from arrayctx.targets.native import machine
from arrayctx.targets.native.program import Program
from arrayctx.targets.native.runtime import Runtime, build_library
from arrayctx.targets.plan_builder import Slots, make_compiled_plan
from arrayctx.util.log import log

#: The least work, in additions, that is worth a task of its own.
WORK_PER_TASK = 30_000
#: Nests that do no more than this share of the work get the code that is quickest to compile.
NEGLIGIBLE_WORK = 0.01

_COMMON = ["-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-fvisibility=hidden"]
_CLANG = ["-O2"]
_GCC = [
    "-O1",
    "-fexpensive-optimizations",
    "-fno-tree-sink",
    "-fno-thread-jumps",
    "--param=max-combine-insns=2",
    "-ftree-loop-vectorize",
    "-fvect-cost-model=cheap",
    "-fopenmp-simd",
    # GCC would pass short vectors through MMX registers and leave those in use. The thread's next
    # long double or fmod, in NumPy too, would then be NaN.
    *["-mno-mmx"] * (platform.machine().lower() in ("x86_64", "amd64")),
]


def build(
    graph: Graph,
    inputs: Sequence[Node],
    observe: Observer,
    options: BuildOptions,
    runtime: Runtime,
    fast_math: bool,
) -> tuple[CompiledPlan[Label], bytes]:
    """The compiled plan of *graph*, and the library that runs it."""
    # The number of tasks follows the host's cores, so that the number of threads cannot change the
    # order of a sum.
    vector_bytes = machine.instruction_set().vector_bytes
    loops = CPUSchedule(
        machine.host_cores(),
        vector_bytes=vector_bytes,
        work_per_worker=WORK_PER_TASK,
        whole_vectors=True,
    )
    scheduling = ScheduleOptions(
        packs_operands=True,
        fuses_checks=True,
        unstacks_components=True,
        large_nest_allowance=4,
        uncached_penalty=3,
        negligible_work=NEGLIGIBLE_WORK,
        cache_bytes=machine.cache_bytes(),
        cores=machine.host_cores(),
        donated=options.donated,
    )
    plan = make_plan(graph, inputs, loops, scheduling, options.memory_limit)
    observe("scheduled", plan)
    slots = Slots(plan)
    program = Program(plan, slots, scheduling)
    (source,) = program.parts(1)
    observe("source", source)
    log("building a C program of %d lines", source.count("\n"))
    parts = program.parts(machine.usable_cores())
    binary = build_library(runtime.compiler, parts, flags_for(runtime.is_clang, fast_math))
    return make_compiled_plan(plan, graph.all_nodes, slots, program.labels, source), binary


def flags_for(is_clang: bool, fast_math: bool) -> list[str]:
    """The options with which programs are compiled for this processor."""
    instructions = machine.instruction_set()
    return [
        *(_CLANG if is_clang else _GCC),
        *_COMMON,
        f"-ffp-contract={'fast' if fast_math else 'off'}",
        *instructions.flags,
        *["-mprefer-vector-width=512"] * (instructions.vector_bytes == 64),
    ]
