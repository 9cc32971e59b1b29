"""Manages deferred arrays' graphs: which values to keep, and when to evaluate a long history.

An array's *history* is the graph from evaluated data up to it. Evaluating ``rr`` below also stores
``r``, since Python still holds it. ``p`` was recorded before that, and is later computed from the
stored value::

    r = r - alpha * q
    rr = vdot(r, r)
    p = r + beta * p
    if rr > tol: ...
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary, ref

from arrayctx.driver.evaluations import Walk
from arrayctx.driver.pipeline import AnyPipeline
from arrayctx.graph import Data, Graph, Node, Reshape, View
from arrayctx.graph.primitives import IN_TRANSIT
from arrayctx.graph.walk import postorder
from arrayctx.lazy.array import DEFERRED, LazyArray

#: Arrays are evaluated before their history grows deeper than this.
MAX_DEFERRED_DEPTH = 500
#: They are also evaluated once their history alone keeps this many bytes of data alive.
MAX_DEFERRED_BYTES = 16 << 20
#: That data must also be more than this many times as large as their values would be.
MAX_DEFERRED_RATIO = 4

#: A value that is far larger than its data, such as a table of all pairs, is better left fused.
#: It is kept only if it has at most this many bytes, or a history of at least this depth.
_ALWAYS_KEPT_BYTES, _ALWAYS_KEPT_DEPTH = 16 << 20, 50
_REINDEXING = (View, Reshape)


class History(threading.local):
    """One thread's arrays outside ``compile``, by their nodes. It keeps none of them alive."""

    def __init__(self, pipeline: AnyPipeline) -> None:
        self._pipeline = pipeline
        self._holders: WeakKeyDictionary[Node, list[ref[LazyArray]]] = WeakKeyDictionary()
        #: The buffers of evaluated nodes that are still in other arrays' histories.
        self._values: WeakKeyDictionary[Node, object] = WeakKeyDictionary()
        #: How much data has entered histories since the last sweep.
        self.new_bytes = 0

    def add(self, array: LazyArray, node: Node) -> None:
        """Note that *array* stands for *node*."""
        first = [ref(array)]
        if (holders := self._holders.setdefault(node, first)) is not first:
            while holders and holders[-1]() is None:
                holders.pop()
            holders += first
        if not node.inputs:
            self.new_bytes += node.spec.nbytes
        elif holders is not first:
            self._values.pop(node, None)  # A repeated operation is evaluated anew.

    def evaluated(self, array: LazyArray, node: Node, buffer: object) -> None:
        """Give *array* the value of its *node*, and keep that for other histories."""
        array._evaluated(buffer)
        if node.inputs:
            self._values[node] = buffer
            self.new_bytes += node.nbytes

    def has_value(self, node: Node) -> bool:
        """Whether *node* is data, or has been evaluated."""
        return isinstance(node.op, Data) or node in self._values

    def value(self, node: Node) -> object:
        """The buffer of such a node."""
        return node.op.buffer if isinstance(node.op, Data) else self._values[node]

    def graph(self, nodes: Sequence[Node]) -> Graph:
        """The graph of *nodes*, starting from the values that are known."""
        known = self.walk(nodes).known
        return Graph.of(*nodes).substitute(known) if known else Graph.of(*nodes)

    def walk(self, outputs: Sequence[Node]) -> Walk:
        """Like :meth:`graph`, but it only lists the known values, and rebuilds no node."""
        known: dict[Node, Node] = {}

        def inputs(node: Node) -> Sequence[Node]:
            if not node.inputs or (buffer := self._values.get(node, DEFERRED)) is DEFERRED:
                return node.inputs
            known[node] = self._pipeline.data_node(buffer, node.spec)
            return ()

        return Walk(postorder(outputs, inputs), outputs, known)

    def intermediates(self, arrays: Sequence[LazyArray], walk: Walk) -> list[LazyArray]:
        """The other living arrays that evaluating *arrays* computes, if they are worth storing."""
        computed: dict[Node, None] = {}
        for node in walk.nodes:
            if not node.inputs or node in walk.known:
                continue
            if not isinstance(node.op, _REINDEXING) or node.inputs[0] in computed:
                computed[node] = None
        asked = set(map(id, arrays))
        held = [
            each
            for node in computed
            for each in self._holding(node)
            if each._buffer is DEFERRED and id(each) not in asked
        ]
        if all(each.nbytes <= _ALWAYS_KEPT_BYTES for each in held):
            return held
        data = [x.nbytes for x in walk.nodes if not x.inputs or x in walk.known]
        largest = max(_ALWAYS_KEPT_BYTES, *data)
        return [x for x in held if x.nbytes <= largest or x.node.depth >= _ALWAYS_KEPT_DEPTH]

    def is_due(self, node: Node) -> bool:
        """Whether it is time for :meth:`sweep`, now that *node* has been recorded."""
        return node.depth > MAX_DEFERRED_DEPTH or self.new_bytes > MAX_DEFERRED_BYTES

    def sweep(self) -> list[list[LazyArray]]:
        """Cut all histories at the known values. Return the groups of arrays to evaluate now."""
        living = [each for node in list(self._holders) for each in self._holding(node)]
        deferred = [each for each in living if each._buffer is DEFERRED]
        shortened = self.graph([x.node for x in deferred]).outputs
        for array, node in zip(deferred, shortened, strict=True):
            if node is not array._node:
                array._node = node
                self.add(array, node)
        self._values.clear()
        self.new_bytes = 0
        if any(each.node.depth > MAX_DEFERRED_DEPTH for each in deferred):
            # Any of them that was left out would keep all of that history alive.
            return [[each for each in deferred if each.node.depth > MAX_DEFERRED_DEPTH // 2]]
        return _sharing_work(
            _retaining_data(deferred, [x._node for x in living if x._node is not None])
        )

    def _holding(self, node: Node) -> list[LazyArray]:
        holders = self._holders.get(node, ())
        return [x for each in holders if (x := each()) is not None and x._node is node]


def _retaining_data(deferred: Sequence[LazyArray], held: Iterable[Node]) -> list[LazyArray]:
    """The arrays whose histories have data that no array holds, if there is too much of it."""
    in_use = {node.op for node in held if not node.inputs}
    orphans: dict[Data, int] = {}
    retaining: set[Node] = set()
    waiting: set[Node] = set()
    for node in Graph.of(*[each.node for each in deferred]).nodes:
        op = node.op
        is_in_transit = isinstance(op, Data) and op.buffer is IN_TRANSIT
        if is_in_transit or not waiting.isdisjoint(node.inputs):
            waiting.add(node)  # Its message may come only later, so waiting could deadlock.
        elif isinstance(op, Data) and op not in in_use:
            orphans[op] = node.nbytes
            retaining.add(node)
        elif not retaining.isdisjoint(node.inputs):
            retaining.add(node)
    total = sum(orphans.values())
    arrays = [each for each in deferred if each.node in retaining and each.nbytes < total]
    allowed = max(MAX_DEFERRED_BYTES, MAX_DEFERRED_RATIO * sum(each.nbytes for each in arrays))
    return arrays if total > allowed else []


def _sharing_work(arrays: Sequence[LazyArray]) -> list[list[LazyArray]]:
    """*arrays* in groups that share no operation.

    A group's graph may recur, and so find its program, where that of all arrays together does not.
    """
    neighbours: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in Graph.of(*[each.node for each in arrays]).nodes:
        for operand in (x for x in node.inputs if x.inputs):
            neighbours[node].append(operand)
            neighbours[operand].append(node)
    first: dict[Node, Node] = {}
    groups: defaultdict[Node, list[LazyArray]] = defaultdict(list)
    for each in arrays:
        if each.node not in first:
            first.update(dict.fromkeys(postorder([each.node], neighbours.__getitem__), each.node))
        groups[first[each.node]].append(each)
    return list(groups.values())
