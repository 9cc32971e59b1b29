"""Reading and writing at computed positions, and the bounds checks that they need."""

from __future__ import annotations

from collections.abc import Sequence

from arrayctx.core.dtypes import INT64, integer_range
from arrayctx.core.shapes import Shape, broadcast_shapes, reach
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import scopes
from arrayctx.graph.build.leaves import iota
from arrayctx.graph.build.pointwise import cast, fail_if, pointwise, where
from arrayctx.graph.build.reductions import reduce
from arrayctx.graph.build.views import broadcast_to, full, reshape, unit_steps, update, view
from arrayctx.graph.inference import make_node
from arrayctx.graph.node import Node
from arrayctx.graph.primitives import Constant, DynamicSlice, DynamicUpdate, Gather, Scatter
from arrayctx.graph.ranges import value_range
from arrayctx.ops import FUNCTIONS


def gather(
    source: Node, indices: Sequence[Node], *, axes: Sequence[int] = (), in_bounds: bool = False
) -> Node:
    """``source[*indices]``, for integer arrays that index the first axes and broadcast together.

    An index that is known to be out of range raises :class:`IndexError` now, unless this is the
    body of a loop or branch. Any other is checked when the graph runs.

    :param axes: the numbers that error messages give to the indexed axes.
    :param in_bounds: promises that each index lies in ``range(length)``, so that none is checked.
    """
    try:
        index_shape = broadcast_shapes(*[index.shape for index in indices])
    except ValueError:
        shapes = " ".join(str(index.shape) for index in indices)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    if any(index.dtype.kind in "fc" for index in indices):
        raise IndexError("arrays used as indices must be of integer type")
    count = len(indices)
    shape = (*index_shape, *source.shape[count:])
    if 0 in index_shape:
        return full(shape, 0, source.dtype)
    indices = [cast(index, index.dtype) for index in indices]
    if not in_bounds:
        checks = map(_checked_index, indices, source.shape, axes or range(count))
        indices, proven = zip(*checks, strict=True)
        in_bounds = all(proven)
        # No index can be valid, so the result is made up, behind a check that is sure to fail.
        if 0 in source.shape[:count]:
            failing = indices[source.shape.index(0)]
            return Node(
                failing.op,
                [full(shape, 0, source.dtype), *failing.inputs[1:]],
                ArraySpec(shape, source.dtype),
            )
    if 0 in shape:
        return full(shape, 0, source.dtype)
    return make_node(Gather(in_bounds), [source, *indices])


def positions_along(x: Node, axis: int) -> Node:
    """The index of each element of *x* on one axis, in a shape that broadcasts."""
    return reshape(iota(x.shape[axis]), (x.shape[axis], *[1] * (~axis % x.ndim)))


def picked(x: Node, positions: Node, axis: int) -> Node:
    """``take_along_axis``, for *positions* that are known to be in range."""
    grid = [positions_along(x, k) for k in range(x.ndim)]
    grid[axis] = positions
    return gather(x, grid, in_bounds=True)


def scatter(base: Node, positions: Node, values: Node, combine: str | None, unique: bool) -> Node:
    """A copy of the vector *base* with *values* written at *positions*, which must be in range.

    :param combine: the name of the function, such as ``"add"``, that merges a value with the
        element that is there. None overwrites the element.
    :param unique: promises that no position occurs twice.
    """
    if positions.size == 0:
        return base
    inputs = [base, cast(positions, INT64), broadcast_to(cast(values, base.dtype), positions.shape)]
    return make_node(Scatter(FUNCTIONS[combine] if combine else None, unique), inputs)


def dynamic_slice(x: Node, starts: Sequence[int | Node], shape: Shape) -> Node:
    """The window of *x* that has *shape* and begins at *starts*, which may be computed.

    A computed start is an int64 scalar, and is not checked: :func:`window_start` does that.
    """
    fixed, computed = _split_starts(starts)
    if 0 in shape or not computed:
        return view(x, shape, [at or 0 for at in fixed], unit_steps(range(x.ndim), range(x.ndim)))
    return make_node(DynamicSlice(fixed), [x, *computed], shape=shape)


def sliding_view(
    x: Node, shape: Shape, offsets: Sequence[int | Node], steps: Sequence[Sequence[int]]
) -> Node:
    """A :func:`~.view` whose *offsets* may be computed. They must keep it within *x*."""
    starts: list[int | Node] = []
    box, within = list(x.shape), []
    for axis, (offset, row) in enumerate(zip(offsets, steps, strict=True)):
        if isinstance(offset, Node):
            below, above = reach(row, shape)
            box[axis] = below + 1 + above
            starts.append(pointwise("subtract", offset, below) if below else offset)
            within.append(below)
        else:
            starts.append(0)
            within.append(offset)
    return view(dynamic_slice(x, starts, tuple(box)), shape, within, steps)


def dynamic_update(
    base: Node, patch: Node, starts: Sequence[int | Node], steps: Sequence[int] | None = None
) -> Node:
    """A copy of *base* with *patch* written from *starts* on, at positive *steps*.

    The *starts* are as for :func:`dynamic_slice`.
    """
    (fixed, computed), steps = _split_starts(starts), tuple(steps or [1] * base.ndim)
    if patch.size == 0 or not computed:
        spans = zip([at or 0 for at in fixed], steps, patch.shape, strict=True)
        return update(base, patch, [range(at, at + step * n, step) for at, step, n in spans])
    return make_node(DynamicUpdate(fixed, steps), [base, cast(patch, base.dtype), *computed])


def window_start(start: Node, size: int, length: int, axis: int) -> int | Node:
    """The checked start of a window of *size*, on the axis number *axis*, which has *length*.

    A negative *start* counts from the end. One that is out of range raises as in :func:`gather`.
    """
    start = cast(start, start.dtype)
    least, greatest, attained = value_range(start)
    last = length - size
    fits = attained and 0 <= least + length * (least < 0) <= last
    if fits and isinstance(start.op, Constant):
        return least + length * (least < 0)
    if least >= 0 and greatest <= last:
        return cast(start, INT64)
    problem = f"index {{}} is out of bounds for axis {axis} with size {length}"
    if size != 1:
        problem = (
            f"a window of {size} from {{}} on is out of bounds for axis {axis} with size {length}"
        )
    if attained and not fits and may_raise_now():
        raise IndexError(problem.format(least))
    first = cast(start, INT64)
    if least < 0:
        first = where(pointwise("less", start, 0), pointwise("add", first, length), first)
    outside = [pointwise("less", first, 0), pointwise("greater", first, last)]
    return fail_if(pointwise("logical_or", *outside), IndexError, problem, first, culprit=start)


def may_raise_now() -> bool:
    """Whether a known bad index is an error at once. It is not in a body, which may never run."""
    return scopes.current.scope is None


def lies_within(index: Node, length: int) -> bool:
    """Whether every element of *index* is known to lie in ``range(length)``."""
    least, greatest, _ = value_range(index)
    return least >= 0 and greatest < length


def _split_starts(starts: Sequence[int | Node]) -> tuple[tuple[int | None, ...], list[Node]]:
    """The fixed starts, with None in place of each computed one, and the computed starts."""
    fixed = tuple(None if isinstance(at, Node) else at for at in starts)
    return fixed, [at for at in starts if isinstance(at, Node)]


def _checked_index(index: Node, length: int, axis: int) -> tuple[Node, bool]:
    """*index* with any check that it needs, and whether it lies in ``range(length)``."""
    least, greatest, attained = value_range(index)
    if -length <= least and greatest < length:
        return index, least >= 0
    problem = f"is out of bounds for axis {axis} with size {length}"
    if attained and may_raise_now():
        raise IndexError(f"index {least if least < -length else greatest} {problem}")
    if length == 0 and may_raise_now():
        raise IndexError(f"an entry of the index array {index.spec} {problem}")
    # Finding the least and greatest index takes less time than a condition on each element.
    low, high = (reduce(name, index, range(index.ndim)) for name in ("minimum", "maximum"))
    # Clamped like this, the extremes depend on no valid index. So the scheduler can move the check
    # into the loop of the gather.
    if index.ndim and length:
        last = min(length - 1, integer_range(index.dtype)[1])
        low, high = pointwise("minimum", low, 0), pointwise("maximum", high, last)
    is_above = pointwise("greater_equal", high, length)
    condition = pointwise("logical_or", pointwise("less", low, -length), is_above)
    culprit = where(is_above, high, low) if index.ndim else index
    return fail_if(condition, IndexError, f"index {{}} {problem}", index, culprit), False
