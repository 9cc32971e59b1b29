"""Immutable graph nodes, interned (hash-consed) so that common subexpressions are one node."""

from __future__ import annotations

import threading
from collections.abc import Collection, Hashable, Iterable
from weakref import WeakValueDictionary, ref

from arrayctx.core.errors import TracedValueError
from arrayctx.core.spec import ArraySpec, HasSpec
from arrayctx.core.tagsets import TagsLike
from arrayctx.graph import provenance
from arrayctx.graph.primitives import Input, Primitive, Trace
from arrayctx.graph.provenance import Origin

_interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()
_interning = threading.RLock()


class Node(HasSpec):
    """The array that results from applying ``op`` to ``inputs``.

    Its ``spec`` has its shape, dtype and tags. Constructing a node equal to one that exists returns
    that one, so nodes compare by identity and equal work is shared. The constructor checks nothing:
    make nodes with the functions in :mod:`arrayctx.graph.build`, which do.
    """

    __slots__ = ("__weakref__", "_origin", "depth", "inputs", "op", "spec", "trace")

    op: Primitive
    inputs: tuple[Node, ...]
    #: The innermost trace on whose arguments the value depends, if any.
    trace: Trace | None
    #: The length of the longest path to a leaf.
    depth: int
    _origin: Origin | None

    def __new__(
        cls, op: Primitive, inputs: Iterable[Node], spec: ArraySpec, origin: Origin | None = None
    ) -> Node:
        inputs, origin = tuple(inputs), origin or provenance.current.origin
        # The key has the ids of the inputs. If it held the inputs themselves, a long chain would be
        # freed recursively, through the callbacks of the weak references.
        key = (op, spec, *map(id, inputs))
        with _interning:
            node = _interned.get(key)
            is_new = node is None
            if node is None:
                node = object.__new__(cls)
                node.op, node.inputs, node.spec = op, inputs, spec
                trace, depth = op.trace if isinstance(op, Input) else None, 0
                for each in inputs:
                    if each.depth >= depth:
                        depth = each.depth + 1
                    if each.trace is not None and each.trace is not trace:
                        trace = each.trace if trace is None else _common_trace(inputs)
                node.trace, node.depth, node._origin = trace, depth, origin
                if node.trace is not None and inputs:
                    node.trace.operations += 1
                _interned[key] = node
        if inputs:
            if (requests := provenance.current.requests) is not None:
                requests.append((ref(node), origin))
            if not is_new and origin and origin != node._last_origin():
                provenance.current.source_map.lines[node] = origin
        return node

    @property
    def origin(self) -> Origin | None:
        """The user's line that made this node.

        That is the first line that asked for it. While a function is being compiled, it is the line
        at which that function last asked for it.
        """
        return self._last_origin() if provenance.current.is_applied else self._origin

    def _last_origin(self) -> Origin | None:
        return provenance.current.source_map.lines.get(self, self._origin)

    def with_inputs(self, inputs: Iterable[Node]) -> Node:
        """The same operation on other inputs, which have the shapes and dtypes of the old."""
        inputs = tuple(inputs)
        if inputs == self.inputs:
            return self
        return Node(self.op, inputs, self.spec, self._last_origin())

    def with_spec(self, spec: ArraySpec) -> Node:
        """The same value under other tags."""
        return self if spec == self.spec else Node(self.op, self.inputs, spec, self._last_origin())

    def tagged(self, tags: TagsLike) -> Node:
        """The same value with *tags* added."""
        return self.with_spec(self.spec.tagged(tags))

    def __repr__(self) -> str:
        return f"<Node {self.op} {self.spec}>"


def require_active(trace: Trace | None) -> None:
    """Raise an error if *trace* has ended, since its values can then no longer be used."""
    if trace is not None and not trace.active:
        if trace.is_body:
            raise TracedValueError(
                f"this array was computed in the body of a {trace.name}. It has escaped from it, "
                "and has no value. Return it from that body, in the carry or as the y of a scan, "
                "instead of keeping it in a global, an attribute or a list."
            )
        raise TracedValueError(
            f"this array was computed from the arguments of {trace.name}(), or from a message that "
            "it receives, while that function was being compiled. It has escaped from it, and has "
            f"no value. Return it from {trace.name}() instead of keeping it in a global, an "
            "attribute or a list."
        )


def innermost(traces: Collection[Trace]) -> Trace | None:
    """The one of some distinct *traces* that is nested in all the others."""
    if len(traces) <= 1:
        return next(iter(traces), None)
    for trace in traces:
        require_active(trace)
    for trace in traces:
        if all(map(trace.is_within, traces)):
            return trace
    names = " and ".join(sorted(f"{trace.name}()" for trace in traces))
    raise TracedValueError(f"cannot combine arrays from the separate compilations of {names}")


def _common_trace(inputs: tuple[Node, ...]) -> Trace | None:
    return innermost({node.trace for node in inputs if node.trace is not None})
