"""What the lazy contexts have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import ParamSpec, TypeAlias, TypeVar

from arrayctx.context import ArrayContext
from arrayctx.dtypes import HostArray
from arrayctx.graph import Graph, Input, Node
from arrayctx.graph.graph import require_same_type
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.lazy.compile import TracedFunction
from arrayctx.lazy.options import Options, complete
from arrayctx.lazy.outline import OutlinedFunction
from arrayctx.namespace.call import Call
from arrayctx.namespace.dispatch import map_results
from arrayctx.pipeline import Pipeline, Program
from arrayctx.signatures import Names
from arrayctx.spec import ArraySpec
from arrayctx.targets.base import Target

P = ParamSpec("P")
R = TypeVar("R")

#: ``callback(what, stage, ir)``, where *what* is the compiled function, or ``"freeze"``.
TraceCallback: TypeAlias = Callable[[object, str, object], None]


class LazyArrayContext(ArrayContext):
    """Records operations in a graph, and compiles that when a value is needed."""

    def __init__(
        self, target: Target, compile_trace_callback: TraceCallback | None, options: Options
    ) -> None:
        super().__init__()
        self._options = complete(options, watched=compile_trace_callback is not None)
        self._pipeline = Pipeline(target)
        self._trace_callback = compile_trace_callback

    def transform_dag(self, dag: Graph) -> Graph:
        """Override this to change each graph from ``compile`` or ``freeze`` before it is built.

        The result must have the same names, shapes and dtypes.
        """
        return dag

    def compile(self, f: Callable[P, R], *, static_argnames: Names = ()) -> TracedFunction[P, R]:
        return TracedFunction(self, f, static_argnames)

    def outline(self, f: Callable[P, R], *, id: Hashable = None) -> Callable[P, R]:
        return OutlinedFunction(self, f, id)

    @abstractmethod
    def _frozen(self, buffer: object, spec: ArraySpec) -> object:
        """The frozen array that holds *buffer*."""

    @abstractmethod
    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        """The buffer and spec of a frozen array. Anything else is foreign."""

    def _transform(self, graph: Graph) -> Graph:
        """Call :meth:`transform_dag`, with the kind of graph that it takes in this context."""
        return self.transform_dag(graph)

    def _converted(self, leaves: list[object]) -> list[object]:
        """*leaves* with lazy arrays for those of another library, if this context takes any."""
        return leaves

    def _apply(self, call: Call) -> object:
        nodes = call.build(lambda position: self._thaw(call.operands[position]).node)
        return map_results(lambda node: LazyArray(self, node.spec, node), nodes)

    def _from_numpy(self, array: HostArray) -> LazyArray:
        return LazyArray(
            self, ArraySpec(array.shape, array.dtype), None, self._pipeline.target.upload(array)
        )

    def _to_numpy(self, arrays: list[object]) -> list[HostArray]:
        return [
            self._pipeline.target.download(each._buffer, each.spec) for each in self._ready(arrays)
        ]

    def _freeze(self, arrays: list[object]) -> list[object]:
        return [self._frozen(each._buffer, each.spec) for each in self._ready(arrays)]

    def _thaw(self, array: object) -> LazyArray:
        if not isinstance(array, LazyArray):
            buffer, spec = self._unfrozen(array)
            return LazyArray(self, spec, None, buffer)
        if array._context is not self and not self._is_clone(array._context):
            raise self._foreign(array)
        return array

    def _is_clone(self, other: LazyArrayContext) -> bool:
        """Whether *other* may be a clone. A class that overrides :meth:`clone` leaves no trace."""
        if type(self).clone is not ArrayContext.clone:
            return type(other) is type(self)
        return other._pipeline is self._pipeline

    def _wait(self, arrays: list[object]) -> None:
        self._ready(arrays)

    def _retag(self, array: object, change: Callable[[ArraySpec], ArraySpec]) -> object:
        own = self._thaw(array)
        spec = change(own.spec)
        return own._with_spec(spec) if own is array else self._frozen(own._buffer, spec)

    def _read(self, buffer: object, spec: ArraySpec) -> HostArray:
        self._pipeline.wait([buffer])
        return self._pipeline.target.download(buffer, spec)

    def _ready(self, arrays: Iterable[object]) -> list[LazyArray]:
        """*arrays*, evaluated and computed."""
        own = [self._thaw(each) for each in self._converted(list(arrays))]
        self._evaluate(own)
        self._pipeline.wait([each._buffer for each in own])
        return own

    def _evaluate(self, arrays: Iterable[LazyArray]) -> None:
        """Start computing those of *arrays* that are deferred, in one program."""
        deferred = [each for each in arrays if each._buffer is DEFERRED]
        if not deferred:
            return
        for each in deferred:
            each._require_value("evaluate")
        program = self._program("freeze", Graph.of(*[each.node for each in deferred]), None)
        buffers = program(())
        if program.has_checks:
            self._pipeline.wait(buffers)  # A failed check must leave the arrays without a value.
        for each, buffer in zip(deferred, buffers, strict=True):
            each._evaluated(buffer)

    def _program(self, what: object, graph: Graph, inputs: Sequence[Input] | None) -> Program:
        """Compile the graph of a function with *inputs*, or with None a graph to evaluate once."""

        def observe(stage: str, ir: object) -> None:
            if self._trace_callback is not None:
                self._trace_callback(what, stage, ir)

        observe("traced", graph)
        graph = _same_outputs(graph, self._transform(graph))
        observe("transformed", graph)
        if inputs is None:
            # The same expression may well come again with another time or step size.
            return self._pipeline.program(
                graph,
                varies=lambda node: node.dtype.kind in "fc",
                observe=observe,
                host_work=self._options["host_work"],
            )
        return self._pipeline.program(
            graph, inputs, observe=observe, afresh=self._trace_callback is not None
        )


def _same_outputs(old: Graph, new: Mapping[str, Node]) -> Graph:
    if not isinstance(new, Mapping):
        raise TypeError(f"transform_dag must return a Graph, not {type(new).__name__}")
    if new.keys() != old.keys():
        raise ValueError(
            f"transform_dag must keep the outputs {list(old)}, but returned {list(new)}"
        )
    for name, node in old.items():
        require_same_type(node, new[name], "transform_dag")
    return old if new is old else Graph({name: new[name] for name in old})
