"""Takes a recorded graph through ``transform_dag`` and the passes, and has its program built.

It also reports each stage to the log and to the user's callback.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from arrayctx.core.errors import GraphTooLargeError
from arrayctx.driver.checking import PassChecker, Replay, require_no_nans
from arrayctx.driver.evaluations import Evaluations, Hook, Walk, varies
from arrayctx.driver.faults import MaybeUnverified, verified
from arrayctx.driver.options import LazyOptions, disk_cache
from arrayctx.driver.pipeline import AnyPipeline, Program
from arrayctx.graph import Data, Graph, Input, Node, build
from arrayctx.graph.build.leaves import MERGED_BY_VALUE
from arrayctx.graph.primitives import Trace
from arrayctx.graph.provenance import latest_lines
from arrayctx.lazy.recording import Recording, with_crossings
from arrayctx.rewrite import RuleSet, approximations
from arrayctx.rewrite.folding import ConstantFolding
from arrayctx.rewrite.markers import without_markers
from arrayctx.rewrite.passes import Pass, default_passes, run_passes, transform_all
from arrayctx.rewrite.rerolling import Rerolling
from arrayctx.rewrite.scatters import ScatterSorting
from arrayctx.targets.base import BuildOptions, Observer
from arrayctx.util.diskcache import DiskCache
from arrayctx.util.garbage import rare_collections
from arrayctx.util.log import Level, log

if TYPE_CHECKING:
    from arrayctx.driver.staged import StagedProgram

#: ``callback(what, stage, ir)``, where *what* is the compiled function, or ``"freeze"``.
TraceCallback: TypeAlias = Callable[[object, str, object], None]
Transform: TypeAlias = Callable[[Graph], Graph]
AnyProgram: TypeAlias = "Program[Any] | StagedProgram[Any]"


@dataclass
class Compiler:
    """One context's passes and options, on a pipeline that its clones share."""

    pipeline: AnyPipeline
    options: LazyOptions
    callback: TraceCallback | None
    passes: dict[str, Pass]
    #: Whether the device's memory is the host's.
    is_on_host: bool = False

    @classmethod
    def of(
        cls, pipeline: AnyPipeline, options: LazyOptions, callback: TraceCallback | None
    ) -> Compiler:
        compiler = cls(pipeline, options, callback, default_passes() | pipeline.target.passes())
        if options["fast_math"]:
            compiler.passes["fast_math"] = RuleSet(approximations.RULES)
        compiler.passes["fold_constants"] = folding = ConstantFolding(compiler._fold)
        if pipeline.target.sums_by_rows:
            compiler.passes["sort_scatters"] = ScatterSorting(folding)
        return compiler

    def copy(self) -> Compiler:
        return replace(self, passes={name: copy.copy(each) for name, each in self.passes.items()})

    @property
    def is_watched(self) -> bool:
        """Whether a callback or ``check_passes`` must see each graph go through every stage."""
        return self.callback is not None or self.options["check_passes"]

    @property
    def keeps_on_host(self) -> bool:
        """Whether small values stay on the host until a program on the device needs them."""
        options = self.options
        is_plain = not (self.is_on_host or options["mutable"] or options["check_nans"])
        return is_plain and options["host_work"] > 0

    @latest_lines()
    @rare_collections()
    def evaluate(
        self, graph: Graph, transform: Transform, hook: Hook, allow_nans: bool = False
    ) -> Sequence[object]:
        """Start computing a graph without inputs, and return the buffers of its outputs.

        If it :attr:`keeps_on_host`, some may be :class:`~arrayctx.driver.host_evaluation.OnHost`.
        """
        observe = self._observer("freeze", "freeze", "debug")
        replay = Replay(self.pipeline.target, (), ())
        passes = self._passes_for_one_run()
        transformed = self._transformed(graph, transform, observe)

        def compile() -> Program[object]:
            return self._for_one_run(self._rewritten(transformed, passes, replay, observe), observe)

        run, left_by = self._evaluations.run, hook if transformed == graph else None
        buffers = compile()(()) if self.is_watched else run(transformed, passes, compile, left_by)
        if self.options["check_nans"] and not allow_nans:
            require_no_nans(transformed, buffers, self.pipeline.target, replay)
        return buffers

    @latest_lines()
    @rare_collections()
    def communicate(
        self, graph: Graph, baton: Node, transform: Transform
    ) -> Sequence[MaybeUnverified[object]]:
        """Like :meth:`evaluate`, for a graph that communicates up to *baton*."""
        from arrayctx.driver.staged import StagedProgram, Staging  # It imports the scheduler.

        observe, passes = self._observer("freeze", "freeze", "debug"), self._passes_for_one_run()

        def rewrite(part: Graph) -> Graph:
            return run_passes(self._transformed(part, transform, observe), passes, None)

        cut, crossings = with_crossings(graph, baton, Trace("freeze"))
        staging = Staging(self.pipeline, rewrite, observe, varies)
        program = StagedProgram(
            staging, rewrite(cut), (), crossings, BuildOptions(disk=self._disk())
        )
        return cast("Sequence[MaybeUnverified[object]]", program(())[: len(graph)])

    def evaluate_again(self, walk: Walk, hook: Hook) -> Sequence[object] | None:
        """The fast path of :meth:`evaluate`, for a graph structure seen before. Otherwise None."""
        if self.is_watched or self.options["check_nans"]:
            return None
        return self._evaluations.run_again(walk, self._passes_for_one_run(), hook)

    def compile(
        self,
        f: object,
        name: str,
        recording: Recording,
        values: Sequence[object],
        transform: Transform,
        options: BuildOptions,
    ) -> tuple[AnyProgram, Graph]:
        """The program for the function *f*, and its graph after *transform*."""
        observe = self._observer(f, f"{name}()", "info")
        graph, inputs, crossings = recording.graph, recording.inputs, recording.crossings
        target = self.pipeline.target
        # Compiling never communicates, so passes are checked on placeholders for what is received.
        received = recording.received if self.options["check_passes"] else {}
        ones = [np.full(s.shape, s.dtype.kind in "fc", s.dtype) for s in received.values()]
        replay = Replay(target, [*inputs, *received], [*values, *target.upload_all(ones)])
        transformed = self._transformed(graph, transform, observe)
        rewritten = self._rewritten(transformed, self.passes, replay, observe)
        options = replace(options, disk=self._disk(), afresh=self.callback is not None)
        if crossings:
            from arrayctx.driver.staged import StagedProgram, Staging  # It imports the scheduler.

            def rewrite(body: Graph) -> Graph:
                return run_passes(self._transformed(body, transform, observe), self.passes, None)

            staging = Staging(self.pipeline, rewrite, observe)
            return StagedProgram(staging, rewritten, inputs, crossings, options), transformed
        program = self.pipeline.program(rewritten, inputs, observe=observe, options=options)
        return program, transformed

    def program(
        self,
        f: object,
        name: str,
        graph: Graph,
        inputs: Sequence[Input],
        transform: Transform,
        options: BuildOptions,
    ) -> Program[object]:
        """Like :meth:`compile`, for ``jit``: nothing communicates, and passes are not checked."""
        observe = self._observer(f, f"{name}()", "info")
        rewritten = run_passes(self._transformed(graph, transform, observe), self.passes, None)
        options = replace(options, disk=self._disk())
        return self.pipeline.program(rewritten, inputs, observe=observe, options=options)

    def require_size(self, operations: int, name: str) -> None:
        """Refuse a graph that would take far too long to compile."""
        if operations > (limit := self.options["max_operations"]):
            raise GraphTooLargeError(
                f"the graph of {name} has more than {limit:,} operations. Write a long loop with "
                "actx.fori_loop, use whole-array operations in place of loops over elements, or "
                "raise the context's option max_operations."
            )

    def _transformed(self, graph: Graph, transform: Transform, observe: Observer) -> Graph:
        self.require_size(sum(bool(node.inputs) for node in graph.all_nodes), "these arrays")
        graph = without_markers(graph)
        observe("traced", graph)
        transformed = transform_all(graph, transform, "transform_dag")
        observe("transformed", transformed)
        return transformed

    def _rewritten(
        self, graph: Graph, passes: dict[str, Pass], replay: Replay, observe: Observer
    ) -> Graph:
        checker = PassChecker(graph, replay) if self.options["check_passes"] else None
        rewritten = run_passes(graph, passes, checker)
        observe("rewritten", rewritten)
        return rewritten

    def _passes_for_one_run(self) -> dict[str, Pass]:
        """The passes for a graph that is evaluated outside ``compile``.

        All its leaves are constant, so constant folding would gain nothing. Rerolling would go over
        the whole of a trace in progress, for each piece that is evaluated.
        """
        return {
            name: each
            for name, each in self.passes.items()
            if not isinstance(each, (ConstantFolding, ScatterSorting, Rerolling))
        }

    @cached_property
    def _evaluations(self) -> Evaluations:
        return Evaluations(self.pipeline, self.keeps_on_host)

    def _for_one_run(self, graph: Graph, observe: Observer = lambda *_: None) -> Program[object]:
        options = BuildOptions(disk=self._disk(), host_work=self.options["host_work"])
        return self.pipeline.program(graph, varies=varies, observe=observe, options=options)

    def _fold(self, graph: Graph) -> list[Node]:
        """Evaluate *graph* for constant folding. Equal small results become one node."""
        buffers = map(verified, self._for_one_run(graph)(()))
        leaves = map(self.pipeline.data_node, buffers, [n.spec for n in graph.outputs])
        return [
            build.from_host(leaf.op.read())
            if isinstance(leaf.op, Data) and leaf.nbytes <= MERGED_BY_VALUE
            else leaf
            for leaf in leaves
        ]

    def _disk(self) -> DiskCache | None:
        return None if self.callback else disk_cache(self.options)

    def _observer(self, what: object, name: str, level: Level) -> Observer:
        start, callback = time.perf_counter(), self.callback

        def observe(stage: str, ir: object) -> None:
            if stage != "loopy":
                size = f", {len(ir.nodes)} nodes" if isinstance(ir, Graph) else ""
                seconds = time.perf_counter() - start
                log("%s: %s after %.2f s%s", name, stage, seconds, size, level=level)
            if callback is not None:
                callback(what, stage, ir)

        return observe
