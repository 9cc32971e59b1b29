"""The target of ``lazy-cpu``: its memory, its passes, and how it builds and caches programs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Graph, Node
from arrayctx.graph.digest import digest
from arrayctx.graph.primitives import Callee
from arrayctx.rewrite import Pass, RuleSet, layouts
from arrayctx.targets.base import BuildOptions, Executable, Observer, Target
from arrayctx.targets.compiled_plan import CompiledPlan, Label, callees
from arrayctx.targets.expansion import Expansion
from arrayctx.targets.native import blas, machine
from arrayctx.targets.native.executable import NativeExecutable
from arrayctx.targets.native.memory import Memory, Pool, Scratch, as_array, lent
from arrayctx.targets.native.runtime import find_runtime
from arrayctx.targets.persistence import persistent
from arrayctx.targets.profiling import Profiler
from arrayctx.targets.roofline import Probes
from arrayctx.util.diskcache import DiskCache


class NativeTarget(Target[Memory]):
    """The processor that runs Python. Results do not depend on the number of *threads*."""

    def __init__(
        self, threads: int, fast_math: bool, profiler: Profiler | None, disk: DiskCache | None
    ) -> None:
        self.threads, self.profiler, self._fast_math = threads, profiler, fast_math
        self.pool, self._cores = Pool(), machine.host_cores()
        self.idle_scratch: list[Scratch] = []
        self._runtime, self._disk = find_runtime(disk), disk

    @property
    def description(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return f"the CPU ({machine.instruction_set().name}, {threads}, {self._runtime.compiler})"

    @property
    def sums_by_rows(self) -> bool:
        return True

    @property
    def splits_stencils(self) -> bool:
        return True

    def passes(self) -> dict[str, Pass]:
        return {
            "expand": Expansion(has_large_nests=True),
            "blas": RuleSet(blas.RULES),
            "layout": RuleSet(layouts.RULES),
        }

    def upload(self, array: HostArray) -> Memory:
        memory = self.pool.allocate(array.nbytes)
        as_array(memory, ArraySpec(array.shape, array.dtype))[...] = array
        return memory

    def download(self, buffer: Memory, spec: ArraySpec) -> HostArray:
        return as_array(buffer, spec).copy()

    def peek(self, buffer: Memory, spec: ArraySpec) -> HostArray:
        entries = as_array(buffer, spec).view()
        entries.flags.writeable = False
        return entries

    def lend_all(self, buffers: Sequence[Memory], specs: Sequence[ArraySpec]) -> list[HostArray]:
        return [lent(x, spec, False) for x, spec in zip(buffers, specs, strict=True)]

    def duplicate(self, buffer: Memory, spec: ArraySpec) -> Memory:
        return self.upload(as_array(buffer, spec))

    def can_overwrite(self, buffer: Memory) -> bool:
        return not (isinstance(buffer, memoryview) and buffer.readonly)

    def wait(self, buffers: Iterable[Memory]) -> None:
        """There is nothing to wait for, since calls are synchronous."""

    def run_callee(
        self, callee: Callee, operands: Sequence[HostArray], results: Sequence[HostArray]
    ) -> None:
        """Have *callee* fill *results*, with this target's threads."""
        for tasks in callee.stages(operands, results, self._cores):
            self._runtime.run_tasks(tasks, self.threads)

    def kernel(self, source: str, name: str) -> int:
        """Build the kernel *name* apart from any program, and return its address."""
        return self._runtime.kernel(source, name, self._disk)

    def launch(self, kernel: int, tasks: int, buffers: tuple[object, ...]) -> None:
        """Run the *tasks* of a :meth:`kernel` on this target's threads."""
        self._runtime.launch(kernel, tasks, self.threads, buffers)

    def probes(self) -> Probes:
        from arrayctx.targets.native.probes import NativeProbes

        return NativeProbes(self)

    def _implementation(self, callee: Callee) -> Callee:
        """*callee*, or a faster replacement for it."""
        if not callee.is_library:
            return callee
        from arrayctx.targets.native.fourier import VectorizedFourier, is_vectorizable

        return VectorizedFourier(callee, self) if is_vectorizable(callee) else callee

    def take_scratch(self) -> Scratch:
        """Scratch that no other call is using. The caller appends it to ``idle_scratch`` again."""
        try:
            return self.idle_scratch.pop()
        except IndexError:
            return Scratch(self.pool)

    def release_memory(self) -> None:
        self.idle_scratch.clear()
        self.pool.release()

    def build(
        self, graph: Graph, inputs: Sequence[Node], observe: Observer, options: BuildOptions
    ) -> Executable[Memory]:
        runtime = self._runtime
        if options.memory_limit is None and any(f.is_library for f in callees(graph.all_nodes)):
            from arrayctx.targets.native.call_groups import group_calls

            graph = group_calls(graph)

        def key() -> object:
            settings = options.donated, options.memory_limit, self._fast_math
            host = machine.host_cores(), machine.cache_bytes()
            return digest(graph, inputs), settings, host, runtime.compiler.identity()

        def make() -> tuple[CompiledPlan[Label], bytes]:
            from arrayctx.targets.native.builder import build  # A cached program needs none of it.

            return build(graph, inputs, observe, options, runtime, self._fast_math)

        compiled, binary = persistent(options.disk, key, make)
        program = runtime.load(binary, self.threads, self.profiler is not None)
        implementations = list(map(self._implementation, callees(graph.all_nodes)))
        return NativeExecutable(compiled, program, implementations, self)
