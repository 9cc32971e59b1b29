"""The base class of the lazy contexts: records operations, and evaluates arrays on demand.

A subclass supplies a target, and says what its frozen arrays are.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, ParamSpec, Self, TypeVar, cast

import numpy as np

from arrayctx.compiled import CompileOptions
from arrayctx.containers.trees import flatten_tree, leaf_paths
from arrayctx.context import ArrayContext
from arrayctx.core.dtypes import HostArray, is_scalar
from arrayctx.core.errors import TracedValueError
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tagsets import TagsLike
from arrayctx.core.transfers import Transfer
from arrayctx.driver.checking import with_nan_on_record
from arrayctx.driver.evaluations import Hook, Walk
from arrayctx.driver.faults import verified
from arrayctx.driver.host_evaluation import OnHost
from arrayctx.driver.options import LazyOptions, complete
from arrayctx.driver.pipeline import Pipeline
from arrayctx.graph import Data, Graph, Node, Reshape, View, scopes
from arrayctx.graph.build.calls import compound
from arrayctx.graph.build.leaves import MERGED_BY_VALUE
from arrayctx.graph.crossing import Communication
from arrayctx.graph.primitives import IN_TRANSIT
from arrayctx.graph.provenance import attributed_to, caller
from arrayctx.lazy import parts, recipes, tracing
from arrayctx.lazy.array import DEFERRED, LazyArray, Unsized
from arrayctx.lazy.compile import TracedFunction
from arrayctx.lazy.compiler import Compiler, TraceCallback
from arrayctx.lazy.history import History
from arrayctx.lazy.numbers import KnownNumber, array_for
from arrayctx.namespace.call import SLOT, AnyRoutine, HostValue, RoutineCall
from arrayctx.namespace.dispatch import map_results
from arrayctx.namespace.subscripts import CountsNeeded
from arrayctx.rewrite import Pass
from arrayctx.targets.base import AnyTarget
from arrayctx.typing import Array
from arrayctx.util.log import log
from arrayctx.util.signatures import Signature

if TYPE_CHECKING:
    from arrayctx.lazy.control import TracedControlFlow
    from arrayctx.lazy.mutable.semantics import Semantics
    from arrayctx.namespace.semirings import Semiring

P = ParamSpec("P")
R = TypeVar("R")


class LazyArrayContext(ArrayContext):
    """Records operations in a graph, and compiles that when a value is needed."""

    #: Whether NumPy may convert its arrays implicitly, as it does with an index.
    _lends_to_numpy = False
    #: Whether its arrays are in the host's memory, so that :meth:`_lent` copies nothing.
    _is_on_host = False
    #: If tracing a body raises one of these, the body runs as plain Python instead.
    _untraceable: tuple[type[Exception], ...] = ()

    def __init__(
        self, target: AnyTarget, compile_trace_callback: TraceCallback | None, options: LazyOptions
    ) -> None:
        super().__init__()
        self._pipeline = Pipeline(target)
        options = complete(options, watched=compile_trace_callback is not None)
        self._compiler = Compiler.of(self._pipeline, options, compile_trace_callback)
        self._compiler.is_on_host = self._is_on_host

    @property
    def permits_inplace_modification(self) -> bool:
        return self._compiler.options["mutable"]

    @property
    def passes(self) -> dict[str, Pass]:
        """The passes that follow :meth:`transform_dag`, by name and in order.

        Changing this dict affects no other context.
        """
        return self._compiler.passes

    def graph(self, arrays: object) -> Graph:
        """The graph that evaluating an array, or a tree of arrays, would start from."""
        leaves, structure = flatten_tree(arrays)
        named = zip(leaf_paths(structure, "result"), leaves, strict=True)
        return Graph(
            {path: self._thaw(x).node for path, x in named if not (x is None or is_scalar(x))}
        )

    def release_memory(self) -> None:
        self._pipeline.target.release_memory()

    def clone(self) -> Self:
        twin = super().clone()
        twin._compiler = self._compiler.copy()
        return twin

    def thaw(self, array: R) -> R:
        if (semantics := self._semantics) is None:
            return super().thaw(array)
        return self._convert(array, lambda leaves: map(semantics.writeable, leaves), attach=self)

    def einsum(
        self,
        spec: str,
        *args: Array,
        arg_names: Sequence[str | None] | None = None,
        tagged: TagsLike = (),
        semiring: Semiring | None = None,
    ) -> Array:
        # Its operands are often frozen, and only thawed ones can take the shortcut.
        own = [cast(Array, self._thaw(x)) if _is_frozen(self, x) else x for x in args]
        return super().einsum(spec, *own, arg_names=arg_names, tagged=tagged, semiring=semiring)

    def transform_dag(self, dag: Graph) -> Graph:
        """Override this to change each graph from ``compile`` or ``freeze`` before it is built.

        The result must have the same names, shapes and dtypes.
        """
        return dag

    def outline(self, f: Callable[P, R], *, id: Hashable = None) -> Callable[P, R]:
        from arrayctx.lazy.outline import OutlinedFunction

        # Copies of one graph would not repeat the function's writes to mutable arrays.
        return OutlinedFunction(self, f, id) if self._semantics is None else f

    @abstractmethod
    def _frozen(self, buffer: object, spec: ArraySpec) -> object:
        """The frozen array that holds *buffer*."""

    @abstractmethod
    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        """The buffer and spec of a frozen array. It raises for anything else."""

    def _transform(self, graph: Graph) -> Graph:
        """Call :meth:`transform_dag`, with the kind of graph that it takes in this context."""
        return self.transform_dag(graph)

    @property
    def _hook(self) -> Hook:
        """:meth:`transform_dag`. If that is overridden, no evaluation may skip it."""
        function = getattr(self.transform_dag, "__func__", self.transform_dag)
        return Hook(function, 0 if function is LazyArrayContext.transform_dag else math.inf)

    def _missing_value(
        self, array: LazyArray, purpose: str, error: TracedValueError | None = None
    ) -> None:
        """Called before raising *error* for a traced *array*. A subclass may raise its own."""

    def _converted(self, leaves: list[object]) -> list[object]:
        """*leaves* with lazy arrays for those of another library, if this context takes any."""
        return leaves

    def _can_write_back(self, array: object) -> bool:
        """Whether writes to the placeholder for another context's *array* can be passed on."""
        return False

    def _write_back(self, array: object, value: LazyArray) -> None:
        """``array[...] = value``, for a lazy array or one that :meth:`_can_write_back` accepts."""
        cast(LazyArray, array)[...] = value

    def _compiled(
        self, f: Callable[P, R], signature: Signature, options: CompileOptions
    ) -> TracedFunction[P, R]:
        if self._semantics is None:
            return TracedFunction(self, f, signature, options)
        from arrayctx.lazy.mutable.compile import MutableFunction

        return MutableFunction(self, f, signature, options)

    @cached_property
    def _semantics(self) -> Semantics | None:
        """The implementation of writes and views, or None if its arrays are immutable."""
        if not self._compiler.options["mutable"]:
            return None
        from arrayctx.lazy.mutable.semantics import Semantics

        return Semantics(self)

    @property
    def _control(self) -> TracedControlFlow:
        from arrayctx.lazy.control import TracedControlFlow
        from arrayctx.lazy.mutable.control import MutableControlFlow

        return (TracedControlFlow if self._semantics is None else MutableControlFlow)(self)

    def _traced(self, run: Callable[[LazyArrayContext], R]) -> R:
        with attributed_to(caller()):
            return run(self)

    def _apply(self, call: RoutineCall) -> object:
        if call.kwargs or tracing.current.trace is not None or self._semantics is not None:
            return self._record(call)
        operands = iter(call.operands)
        args = [next(operands) if each is SLOT else each for each in call.args]
        if (quick := self._shortcut(call.routine, args)) is not None:
            return quick
        result = self._record(call)
        self._recipes.note(self, call, args)
        return result

    def _shortcut(self, routine: AnyRoutine, args: Sequence[object]) -> LazyArray | None:
        """The result of a call from its recipe. None in a trace, or if there is no recipe."""
        if tracing.current.trace is not None:
            return None
        if (node := self._recipes.follow(self, routine, args)) is None:
            return None
        self._give(result := LazyArray(self, node.spec, node), node)
        return result

    @cached_property
    def _recipes(self) -> recipes.Recipes:
        return recipes.Recipes()

    def _record(self, call: RoutineCall) -> object:
        """Build the nodes of *call*, and return arrays for them."""
        if call.routine.views and self._semantics is not None:
            call = self._semantics.with_own_operands(call)
        with attributed_to(caller()):
            if any(isinstance(operand, Unsized) for operand in call.operands):
                from arrayctx.lazy import selections

                return selections.apply(self, call)
            try:
                nodes = call.build(lambda position: self._thaw(call.operands[position]).node)
            except CountsNeeded:
                from arrayctx.lazy import selections

                if (result := selections.without_counts(self, call)) is None:
                    raise
                return result
        return self._results(call, nodes)

    def _results(self, call: RoutineCall, nodes: object) -> object:
        """The arrays for the *nodes* that *call* has built."""
        for operand in call.operands:
            if type(operand) is HostValue:
                self._history.new_bytes += operand.array.nbytes
        if self._semantics is not None:
            with attributed_to(caller()):
                return self._semantics.results(call, nodes)
        results = map_results(self._deferred, nodes)
        if call.routine.views and isinstance(base := call.operands[0], LazyArray):
            map_results(base._note_view, results)
        return results

    def _convert(
        self,
        tree: R,
        convert: Callable[[list[object]], Iterable[object]],
        attach: ArrayContext | None,
    ) -> R:
        """As in the base class, with a fast path for a single array or number."""
        leaf: object = tree
        if type(leaf) is LazyArray or (type(leaf) is np.ndarray and not leaf.dtype.hasobject):
            (leaf,) = convert([leaf])
        elif not is_scalar(leaf):
            return super()._convert(tree, convert, attach)
        return cast(R, leaf)

    def _retag_all(self, tree: R, change: Callable[[ArraySpec], ArraySpec]) -> R:
        if self._is_plain(tree):
            return cast(R, self._retag(tree, change))
        return super()._retag_all(tree, change)

    def _transfer(self, transfer: Transfer, operands: Sequence[Array]) -> Sequence[Array]:
        """Record a communication in the trace, or else start it now.

        It cannot be deferred: other ranks wait for it even if its results are never evaluated here.
        """
        if tracing.current.trace is not None:
            inputs = [tracing.baton(transfer.name), *(self._thaw(x).node for x in operands)]
            with attributed_to(caller()):
                baton, *nodes = compound(Communication(transfer), inputs)
            tracing.pass_baton(baton)
            return [cast(Array, self._deferred(node)) for node in nodes]
        with transfer.open() as request:
            request.start(self._to_numpy(list(operands)))
            request.release()

        def read(position: int) -> HostArray:
            return request.results()[position].copy()

        return [
            cast(
                Array, self._deferred(Node(Data(IN_TRANSIT, partial(read, k), object()), (), spec))
            )
            for k, spec in enumerate(transfer.results)
        ]

    def _communicated(self, nodes: Sequence[Node], baton: Node) -> list[Node]:
        """Outside a trace, run all communications up to *baton*. Return data for *nodes*."""
        *own, last = self._history.graph([*nodes, baton]).outputs
        buffers = self._compiler.communicate(Graph.of(*own), last, self._transform)
        self._pipeline.wait(buffers)
        return list(map(self._pipeline.data_node, buffers, [x.spec for x in nodes]))

    def _deferred(self, node: Node, spec: ArraySpec | None = None) -> LazyArray:
        """A new array whose value is *node*."""
        array = array_for(self, node, node.spec if spec is None else spec)
        self._give(self._new(array), node)
        return array

    def _new(self, array: LazyArray) -> LazyArray:
        """Every new array passes through here, so that a mutable context can note it."""
        return array if self._semantics is None else self._semantics.made(array)

    def _give(self, array: LazyArray, node: Node) -> None:
        """Make *node* the value of *array*. This may evaluate histories that have grown long."""
        array._node, array._buffer = node, DEFERRED
        if (scope := scopes.current.scope) is not None:
            scope.note_made(node)
        if node.trace is not None:
            self._compiler.require_size(node.trace.operations, f"{node.trace.name}()")
            return
        self._history.add(array, node)
        if self._history.is_due(node):
            for group in self._history.sweep():
                log("evaluating a long history of deferred operations; compile() is faster")
                self._compute(group, allow_nans=True)  # Nobody has asked for them yet.

    @cached_property
    def _history(self) -> History:
        return History(self._pipeline)

    def _from_numpy(self, array: HostArray) -> LazyArray:
        if not array.ndim and self._compiler.keeps_on_host:
            return LazyArray(self, ArraySpec((), array.dtype), None, OnHost(array.copy()))
        buffer, small = self._pipeline.target.upload(array), array.nbytes <= MERGED_BY_VALUE
        node = self._pipeline.small_data_node(buffer, array) if small else None
        return self._new(LazyArray(self, ArraySpec(array.shape, array.dtype), node, buffer))

    def _to_numpy(self, arrays: list[object]) -> list[HostArray]:
        download = self._pipeline.target.download
        return [
            held.entries.copy()
            if isinstance(held := each._buffer, OnHost)
            else download(verified(each._value()), each.spec)
            for each in self._ready(arrays, parts.MAX_BYTES_FOR_HOST)
        ]

    def _elements_of(self, array: LazyArray) -> HostArray:
        """``to_numpy`` for one of its own arrays, with a fast path for ``float(u[i, j])``."""
        if array._buffer is DEFERRED and not array.spec.shape and self._reads_parts:
            if (found := parts.read_element(self._pipeline, self._thaw(array).node)) is not None:
                array._evaluated(OnHost(found))
                return found.copy()
        return self._to_numpy([array])[0]

    @property
    def _reads_parts(self) -> bool:
        """Whether small views may be read straight from a buffer: no check or callback is set."""
        return not (self._compiler.is_watched or self._compiler.options["check_nans"])

    def _lent(self, array: LazyArray, writeable: bool) -> HostArray:
        """The elements of *array* for another library. They stay valid while that holds them."""
        return self._to_numpy([array])[0]

    def _peek(self, buffer: object, spec: ArraySpec) -> HostArray | None:
        """A short-lived view of the elements in *buffer*. None unless it computes on the host."""
        return None

    def _freeze(self, arrays: list[object]) -> list[object]:
        self._upload(ready := self._ready(arrays))
        return [self._frozen(verified(each._value()), each.spec) for each in ready]

    def _thaw(self, array: object) -> LazyArray:
        if not isinstance(array, LazyArray):
            if isinstance(array, Unsized):
                array._refuse()
            buffer, spec = self._unfrozen(array)
            thawed = LazyArray(self, spec, None, buffer)
            return KnownNumber(self, thawed.item()) if spec.weak else self._new(thawed)
        if array._context is not self and not self._is_clone(array._context):
            raise self._foreign(array)
        if self._semantics is not None:
            self._semantics.used(array)
        return array

    def _is_clone(self, other: LazyArrayContext) -> bool:
        """Whether *other* may be a clone. If :meth:`clone` is overridden, only the type tells."""
        if type(self).clone is not LazyArrayContext.clone:
            return type(other) is type(self)
        return other._pipeline is self._pipeline

    def _wait(self, arrays: list[object]) -> None:
        if scopes.current.transformations:  # Traced arrays have no value to wait for.
            arrays = [x for x in arrays if not (isinstance(x, LazyArray) and x.node.trace)]
        self._ready(arrays)

    def _retag(self, array: object, change: Callable[[ArraySpec], ArraySpec]) -> object:
        own = self._thaw(array)
        spec = change(own.spec)
        if own is not array:
            return self._frozen(own._value(), spec)
        return (
            own._with_spec(spec) if self._semantics is None else self._semantics.retagged(own, spec)
        )

    def _ready(self, arrays: Iterable[object], limit: int = parts.MAX_BYTES) -> list[LazyArray]:
        """Evaluate *arrays*, wait until they are computed, and return them thawed.

        A view of up to *limit* bytes is read from its base's buffer, without a program.
        """
        given = list(arrays)
        if len(given) == 1 and self._is_plain(first := given[0]):
            own = [cast(LazyArray, first)._untraced("evaluate")]
        else:
            own = [self._thaw(x)._untraced("evaluate") for x in self._converted(given)]
        if deferred := [each for each in own if each._buffer is DEFERRED]:
            reads_parts = self._reads_parts
            if reads_parts and any(isinstance(x.node.op, (View, Reshape)) for x in deferred):
                self._read_parts(deferred, limit)
            self._evaluate_anywhere(deferred, reads_parts)
        rest = [each for each in own if not isinstance(each._buffer, OnHost)]
        if rest or not own or self._pipeline.has_pending_checks:
            self._pipeline.wait([each._value() for each in rest])
        return own

    def _is_plain(self, array: object) -> bool:
        """Whether *array* is this context's own and immutable, and so needs no thawing."""
        return type(array) is LazyArray and array._context is self and self._semantics is None

    def _read_parts(self, arrays: Sequence[LazyArray], limit: int) -> None:
        """Evaluate those of *arrays* that are small views, by copying their elements.

        A view's source is evaluated first if it is an array that would be stored anyway.
        """
        history = self._history
        found = [(x, parts.part_of(x.node, history.has_value)) for x in arrays]
        views = [(x, part) for x, part in found if part and x.nbytes <= limit]
        missing = {part.source for _, part in views if not history.has_value(part.source)}
        if missing and len(views) == len(arrays):  # Otherwise one program may serve all arrays.
            kept = history.intermediates(arrays, history.walk([each.node for each in arrays]))
            kept = [each for each in kept if not isinstance(each.node.op, View)]
            if missing <= {each.node for each in kept}:
                self._compute(kept)
        for array, part in views:
            if history.has_value(part.source):
                values = parts.read(self._pipeline, part, history.value(part.source))
                if values is not None:
                    array._evaluated(OnHost(values))

    def _evaluate(self, arrays: Sequence[LazyArray]) -> None:
        """Start computing *arrays*, and give each a buffer on the device."""
        self._evaluate_anywhere(arrays)
        self._upload(arrays)

    def _upload(self, arrays: Iterable[LazyArray]) -> None:
        held = [each._buffer for each in arrays if isinstance(each._buffer, OnHost)]
        OnHost.upload_all(held, self._pipeline.target)

    def _evaluate_anywhere(self, arrays: Iterable[LazyArray], reads_parts: bool = False) -> None:
        """Start computing the deferred *arrays* in one program. Small results may be on the host.

        Other living arrays that the program computes on the way are stored too.
        """
        deferred = [each for each in arrays if each._buffer is DEFERRED]
        if not deferred:
            return
        for each in deferred:
            each._require_value("evaluate")
        history = self._history
        walk = history.walk([each.node for each in deferred])
        if kept := history.intermediates(deferred, walk):
            walk = Walk(walk.nodes, [*walk.outputs, *[each.node for each in kept]], walk.known)
        if (buffers := self._compiler.evaluate_again(walk, self._hook)) is not None:
            for each, node, buffer in zip([*deferred, *kept], walk.outputs, buffers, strict=True):
                history.evaluated(each, node, buffer)
            return
        if kept and self._compiler.options["check_nans"]:
            self._compute(kept, allow_nans=True)
            kept = []
        self._compute([*deferred, *kept], reads_parts=reads_parts)

    def _compute(
        self, arrays: Sequence[LazyArray], allow_nans: bool = False, reads_parts: bool = False
    ) -> None:
        """Compile and start one program for exactly these *arrays*.

        With *allow_nans*, ``check_nans`` does not raise yet. An array with a NaN keeps a record of
        where that came from, for when its value is asked for.
        """
        nodes = [each.node for each in arrays]
        graph, target = self._history.graph(nodes), self._pipeline.target
        if reads_parts:
            graph = parts.with_parts_copied(self._pipeline, graph)
        buffers = self._compiler.evaluate(graph, self._transform, self._hook, allow_nans)
        for each, node, output, buffer in zip(arrays, nodes, graph.outputs, buffers, strict=True):
            if allow_nans and self._compiler.options["check_nans"]:
                leaf = self._pipeline.data_node(buffer, each.spec)
                if (copy := with_nan_on_record(output, leaf, buffer, target)) is not None:
                    each._node = copy
                    self._history.add(each, copy)
                    continue
            self._history.evaluated(each, node, buffer)


def _is_frozen(actx: LazyArrayContext, array: object) -> bool:
    return not isinstance(array, LazyArray | Unsized) and actx.is_array_type(array)
