"""``vmap`` of functions on trees.

The function is traced once for one member of the batch, and that graph is batched. On an eager
context, a function that cannot be traced is run for each member in turn.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, SupportsIndex

from arrayctx.control.arguments import optional_count
from arrayctx.control.tree_types import TreeType
from arrayctx.functional.eager import EagerTracer
from arrayctx.functional.prefixes import expand_prefix
from arrayctx.functional.tracing import Tree, trace
from arrayctx.graph import Node, build
from arrayctx.graph.primitives import TRIAL
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.control import as_node
from arrayctx.lazy.mutable.handles import cell_of
from arrayctx.lazy.mutable.transformed import Writes
from arrayctx.transforms.basics import move_axis, strong
from arrayctx.transforms.batch_rules import Batch, Value
from arrayctx.transforms.batching import map_over
from arrayctx.util.caching import is_constant
from arrayctx.util.signatures import Signature, name_of

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext


@dataclass(frozen=True)
class MapRequest:
    """One call of a mapped function, with the options of ``vmap``."""

    f: Callable[..., object]
    args: Sequence[object]
    kwargs: Mapping[str, object]
    in_axes: object
    out_axes: object
    axis_size: int | None

    def fail(self, problem: str) -> ValueError:
        return ValueError(f"vmap of {name_of(self.f)}(): {problem}")

    def axis(self, entry: object, ndim: int, path: str, parameter: str) -> int:
        """The checked *entry* of ``in_axes`` or ``out_axes`` for the array at *path*."""
        if isinstance(entry, bool) or not isinstance(entry, SupportsIndex):
            raise TypeError(f"vmap: {parameter} must hold integers and None, not {entry!r}")
        if not -ndim <= operator.index(entry) < ndim:
            raise self.fail(
                f"{parameter} has {entry} for {path}, which has {ndim} axes with that of the batch"
            )
        return operator.index(entry)


class _MappedCall:
    """The arguments of one call, with the batch axis of those that are mapped in front."""

    def __init__(self, actx: LazyArrayContext, request: MapRequest) -> None:
        self._request = request
        args, in_axes, name_at = request.args, request.in_axes, Signature(request.f).name_at
        if not isinstance(in_axes, tuple | list):
            in_axes = [in_axes] * len(args)
        if len(in_axes) != len(args):
            raise request.fail(
                f"in_axes has {len(in_axes)} entries for {len(args)} positional arguments"
            )
        names = [*map(name_at, range(len(args))), *request.kwargs]
        trees, prefixes = [*args, *request.kwargs.values()], [*in_axes, *[0] * len(request.kwargs)]
        self._trees = [
            (tree, TreeType(tree, name)) for tree, name in zip(trees, names, strict=True)
        ]
        #: The path and node of each mapped array, by its argument's position and its own within
        #: that.
        self.mapped: dict[tuple[int, int], tuple[str, Node]] = {}
        #: The position of the batch axis in each mapped array, as it was given.
        self.axes: list[int] = []
        for k, ((tree, kind), prefix) in enumerate(zip(self._trees, prefixes, strict=True)):
            for path, leaf in kind.others.items() if isinstance(prefix, SupportsIndex) else ():
                if not is_constant(leaf):  # It may hold arrays, which would not be mapped.
                    raise request.fail(
                        f"cannot map over {path}, a {type(leaf).__name__}. Give it None in "
                        "in_axes, or make it an array container."
                    )
            entries = expand_prefix(prefix, tree, names[k], lambda x: request.fail(f"in_axes {x}"))
            for place, (entry, leaf, path) in enumerate(
                zip(entries, kind.first, kind.paths, strict=True)
            ):
                if entry is not None:
                    node = as_node(actx._control._leaf(leaf))
                    axis = request.axis(entry, node.ndim, path, "in_axes")
                    self.mapped[k, place] = path, move_axis(node, axis, 0)
                    self.axes.append(axis)
        self.size = self._size()
        self.originals = [self._trees[k][1].first[place] for k, place in self.mapped]
        self.writes = Writes(actx, self.originals, trees, adopts=False)

    def __call__(self, members: Iterable[object]) -> object:
        """The function's result, with these in place of the mapped arrays."""
        own = dict(zip(self.mapped, members, strict=True))
        trees = [
            kind.build(own.get((k, place), leaf) for place, leaf in enumerate(kind.first))
            if any(k == at for at, _ in own)
            else tree
            for k, (tree, kind) in enumerate(self._trees)
        ]
        request, count = self._request, len(self._request.args)
        return request.f(*trees[:count], **dict(zip(request.kwargs, trees[count:], strict=True)))

    def _size(self) -> int:
        sizes = {path: node.shape[0] for path, node in self.mapped.values()}
        if (size := optional_count("vmap", "axis_size", self._request.axis_size, 0)) is not None:
            sizes["axis_size"] = size
        if not sizes:
            raise self._request.fail("no array is mapped, so pass axis_size")
        if len(set(sizes.values())) > 1:
            listed = ", ".join(f"{n} for {path}" for path, n in sizes.items())
            raise self._request.fail(f"the mapped axes must have one length, but have {listed}")
        return next(iter(sizes.values()))


def vmap(actx: LazyArrayContext, request: MapRequest) -> object:
    """The results for all members, from one trace if possible."""
    call = _MappedCall(actx, request)
    try:
        return _traced_once(actx, request, call)
    except actx._untraceable:
        if not call.size:
            raise
    return _member_by_member(actx, request, call)


def _traced_once(actx: LazyArrayContext, request: MapRequest, call: _MappedCall) -> object:
    given = [(path, node, node.spec.row()) for path, node in call.mapped.values()]
    # Without a member there is nothing to run as Python, and only the types matter.
    activity = TRIAL if actx._untraceable and not call.size else "mapping"
    trees: list[Tree] = []

    def run(members: Sequence[Node]) -> object:
        arrays = list(map(actx._deferred, members))
        result, written = call.writes.run(arrays, lambda: call(arrays), call.axes)
        trees.append(Tree(actx, result, "result"))
        return result, written

    traced = trace(actx, name_of(request.f), activity, run, given)
    arguments = [Value(node, k < len(given)) for k, node in enumerate(traced.arguments)]
    values = map_over(traced.body, arguments, call.size)
    nodes = traced.finish(actx, [each.node for each in values])
    values = [Value(x, v.is_batched) for x, v in zip(nodes, values, strict=False)]
    count, batch = len(trees[0].nodes), Batch(call.size, False)
    written = zip(values[count:], call.writes.written, strict=True)
    call.writes.store([move_axis(batch.full(x), 0, call.axes[k]) for x, k in written])
    return _with_out_axes(request, trees[0], values[:count], call.size)


def _member_by_member(actx: LazyArrayContext, request: MapRequest, call: _MappedCall) -> object:
    """Call the function once for each member, and stack the results."""
    message = "vmap: {path} is {old} for one member and {new} for another"
    assert isinstance(actx, EagerTracer)
    batches = [actx.as_indices(node) for _, node in call.mapped.values()]
    results = [call(each[k, ...] for each in batches) for k in range(call.size)]
    for batch, (_, old), original, axis in zip(
        batches, call.mapped.values(), call.originals, call.axes, strict=True
    ):
        if old.ndim > 1 and _has_changed(actx, batch, old):
            new = move_axis(actx._thaw(batch).node, 0, axis)
            actx._write_back(original, actx._deferred(new))
    first = Tree(actx, results[0], "result", message)
    values = []
    for column in zip(*map(first.like, results), strict=True):
        rows = [build.reshape(each, (1, *each.shape)) for each in column]
        values.append(
            Value(column[0]) if len(set(column)) == 1 else Value(build.concatenate(rows, 0), True)
        )
    return _with_out_axes(request, first, values, call.size)


def _has_changed(actx: LazyArrayContext, batch: object, old: Node) -> bool:
    if actx._semantics is None:
        return False
    if isinstance(batch, LazyArray):
        return bool(cell_of(batch).version)
    return not actx.np.array_equal(batch, actx._deferred(old))


def _with_out_axes(request: MapRequest, result: Tree, values: Sequence[Value], size: int) -> object:
    """The result, with its batch axes where ``out_axes`` says."""
    template = result.type.build(result.type.first)
    entries = expand_prefix(
        request.out_axes, template, "result", lambda x: request.fail(f"out_axes {x}")
    )
    nodes = []
    for entry, path, value in zip(entries, result.type.paths, values, strict=True):
        if entry is None and value.is_batched:
            raise request.fail(f"out_axes has None for {path}, but that depends on a mapped array")
        if entry is None:
            nodes.append(value.node)
        else:
            node = Batch(size, False).full(Value(strong(value.node), value.is_batched))
            nodes.append(move_axis(node, 0, request.axis(entry, node.ndim, path, "out_axes")))
    return result.build(nodes)
