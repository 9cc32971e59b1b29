"""``x[mask]`` within a trace, where it is not known how many elements the mask selects.

A selection keeps the whole array and its mask. Pointwise functions apply to the whole array, and
the mask applies when the selection is assigned or reduced::

    r[r > 0] = r[r > 0] ** -1.5
    # becomes
    r = where(r > 0, r ** -1.5, r)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import BoundArguments
from typing import TYPE_CHECKING, NoReturn, Self, cast

from arrayctx.core.dtypes import DType
from arrayctx.core.errors import TracedValueError
from arrayctx.core.shapes import AxesLike, several_axes
from arrayctx.graph import Constant, Node, build, scopes
from arrayctx.graph.provenance import caller
from arrayctx.lazy.array import LazyArray, Unsized
from arrayctx.lazy.concrete import concrete
from arrayctx.namespace import indexing, products, reductions, updates
from arrayctx.namespace.call import RoutineCall
from arrayctx.namespace.dispatch import UNKNOWN_COUNT, map_results
from arrayctx.namespace.joining import same_kind_cast
from arrayctx.namespace.methods import ArrayMethods
from arrayctx.namespace.names import Namespace
from arrayctx.namespace.routine import Subscript
from arrayctx.namespace.subscripts import is_mask, require_mask_fits
from arrayctx.ops import FUNCTIONS, identity_element

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

_PRODUCTS = {"dot", "vdot", "inner"}
_EXTREMA = {"min": "minimum", "max": "maximum"}
#: These take ``where=``.
_REDUCTIONS = {"sum", "prod", "mean", "var", "std", "any", "all", *_EXTREMA}
#: Zeros do not change the results of these, so they can stand for the unselected elements.
_SKIPPING_ZEROS = {"count_nonzero", "nansum", "norm"}
_CONVERSIONS = {"astype", "copy", "asarray", "array"}
_FILLED = {"zeros_like", "ones_like", "empty_like", "full_like"}


class MaskedSelection(Unsized):
    """``whole[..., mask, :, :]``, with *trailing* axes after those of the mask.

    To the user, the axes of the mask are one axis, of unknown length.
    """

    __slots__ = ("_mask", "_origin", "_trailing", "_whole")
    __array_priority__ = LazyArray.__array_priority__

    def __init__(self, actx: LazyArrayContext, whole: Node, mask: Node, trailing: int) -> None:
        self._whole, self._mask = actx._deferred(whole), actx._deferred(mask)
        self._trailing, self._origin = trailing, caller()

    @property
    def dtype(self) -> DType:
        return self._whole.dtype

    @property
    def ndim(self) -> int:
        return self._whole.ndim - self._mask.ndim + 1

    @property
    def shape(self) -> NoReturn:
        self._refuse()

    size = shape

    @property
    def _is_mutable(self) -> bool:
        return self._whole._is_mutable

    def __setitem__(self, index: object, value: object) -> NoReturn:
        self._refuse()

    def __repr__(self) -> str:
        return f"<a selection by a mask from {self._whole.spec}, traced>"

    def _refuse(self) -> NoReturn:
        error = TracedValueError(f"{UNKNOWN_COUNT} This selection was made at {self._origin}.")
        self._mask._context._missing_value(self._mask, "count", error)
        raise error

    def _namespace(self) -> Namespace:
        return self._whole._namespace()

    def _to_host(self, purpose: str) -> NoReturn:
        self._refuse()

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        self._refuse()

    def _replace_by(self, result: ArrayMethods) -> Self:
        actx = self._whole._context
        if not isinstance(result, MaskedSelection) or result._whole.shape != self._whole.shape:
            self._refuse()
        updated = self if actx.permits_inplace_modification else result
        updated._whole = actx._deferred(same_kind_cast(result._whole.node, self.dtype))
        return cast(Self, updated)

    def _like(self, whole: Node, trailing: int | None = None) -> MaskedSelection:
        """A selection from another *whole* by the same mask."""
        after = self._trailing if trailing is None else trailing
        return MaskedSelection(self._whole._context, whole, self._mask.node, after)

    def _spread_mask(self) -> Node:
        """The mask, so that it broadcasts against the whole."""
        return build.reshape(self._mask.node, (*self._mask.shape, *[1] * self._trailing))

    def _aligned(self, operand: object, node: Node) -> Node:
        """The *node* of another operand, so that it broadcasts against the whole."""
        if isinstance(operand, MaskedSelection):
            if operand._mask.node is not self._mask.node or operand._trailing != self._trailing:
                self._refuse()
            return node
        if (along := node.ndim - self._trailing - 1) < 0:
            return node
        if node.shape[along] != 1:
            self._refuse()
        return build.reshape(
            node, (*node.shape[:along], *[1] * self._mask.ndim, *node.shape[along + 1 :])
        )

    def _harmless(self, node: Node) -> Node:
        """*node*, with ones where an unselected element might fail or spoil a derivative."""
        if isinstance(node.op, Constant) or node.dtype.kind == "b":
            return node
        if node.dtype.kind in "iu":
            if node.spec.weak:
                return node
        elif not scopes.current.derivatives:
            return node
        if node.spec.weak:
            node = build.cast(node, build.common_dtype([node, self._whole.node]))
        return build.where(self._spread_mask(), node, node.dtype.type(1))

    def _zero_filled(self, node: Node) -> Node:
        return build.where(self._spread_mask(), node, node.dtype.type(0))

    def _whole_axes(self, axis: object) -> tuple[list[int], bool]:
        """The axes of the whole to reduce over, and whether the mask's are among them."""
        first, extra = self.ndim - self._trailing - 1, self._mask.ndim - 1
        own = several_axes(cast(AxesLike, axis), self.ndim)
        axes = [k + extra * (k > first) for k in own]
        return sorted([*axes, *range(first + 1, first + 1 + extra * (first in own))]), first in own


def without_counts(actx: LazyArrayContext, call: RoutineCall) -> object | None:
    """The result of a subscript or update with one traced mask. None if no mask is traced."""
    nodes = _nodes(actx, call)
    masks = [x for x in nodes[1:] if is_mask(x)]
    if not any(x.trace and concrete(x, False) is None for x in masks):
        return None
    if call.routine is updates.update:
        return apply(actx, call)
    return call.run(lambda a, index: _selection(actx, a, index)[0], nodes)


def apply(actx: LazyArrayContext, call: RoutineCall) -> object:
    """Run a call that has a selection among its operands, or that assigns to one."""
    routine, nodes = call.routine, _nodes(actx, call)
    name, selections = routine.name, [x for x in call.operands if isinstance(x, MaskedSelection)]
    if routine is updates.update:
        for each in call.operands[:-1]:
            if isinstance(each, MaskedSelection):
                each._refuse()
        return actx._results(call, call.run(_updater(actx, call.operands[-1]), nodes))
    first = selections[0]
    if name in _REDUCTIONS | _SKIPPING_ZEROS:
        return _reduced(actx, call, first, nodes)
    nodes = list(map(first._aligned, call.operands, nodes))
    if name in _PRODUCTS | {"matmul"} and [x.ndim for x in selections] == [1, 1]:
        flat = [build.reshape(first._zero_filled(x), (x.size,)) for x in nodes]
        return actx._results(call, (products.vdot if name == "vdot" else products.dot)(*flat))
    if name in _CONVERSIONS | _FILLED:
        if call.operands[0] is not first or call.argument("shape") or call.argument("ndmin"):
            first._refuse()
    elif (
        not routine.on_scalars
        or routine.collapse
        or name in _PRODUCTS
        or (name == "where" and len(nodes) == 1)
    ):
        first._refuse()
    if (routine.views or name == "real") and call.run(routine.build, nodes) is nodes[0]:
        return first
    return map_results(first._like, call.run(routine.build, map(first._harmless, nodes)))


def _nodes(actx: LazyArrayContext, call: RoutineCall) -> list[Node]:
    wholes = [x._whole if isinstance(x, MaskedSelection) else x for x in call.operands]
    return call.nodes(lambda position: actx._thaw(wholes[position]).node)


def _selection(
    actx: LazyArrayContext, a: Node, index: Subscript
) -> tuple[MaskedSelection, Subscript]:
    """``a[index]`` as a selection, and the basic subscript that gives its whole array."""
    fancy = [k for k, e in enumerate(index) if not (e is None or e is ... or isinstance(e, slice))]
    arrays = [k for k in fancy if is_mask(index[k]) or getattr(index[k], "shape", ()) != ()]
    mask = index[arrays[0]] if len(arrays) == 1 else None
    is_together = not fancy or fancy[-1] - fancy[0] == len(fancy) - 1
    if not (isinstance(mask, Node) and is_mask(mask) and mask.ndim and is_together):
        raise TracedValueError(UNKNOWN_COUNT)
    before, after = index[: fancy[0]], index[fancy[-1] + 1 :]
    basic = (*index[: arrays[0]], *[slice(None)] * mask.ndim, *index[arrays[0] + 1 :])
    whole = indexing.getitem(a, basic)
    axis = whole.ndim - mask.ndim - len(after) if any(e is ... for e in before) else len(before)
    require_mask_fits(mask.shape, whole.shape, axis)
    return MaskedSelection(actx, whole, mask, whole.ndim - axis - mask.ndim), basic


def _updater(actx: LazyArrayContext, source: object) -> Callable[..., Node]:
    """The routine ``updates.update``, for a traced mask and the assigned value *source*."""

    def update(a: Node, index: Subscript, values: Node, combine: str | None) -> Node:
        target, basic = _selection(actx, a, index)
        old, values = target._whole.node, target._aligned(source, values)
        if combine is None:
            new = updates.assigned(old, values)
        else:
            values = target._harmless(same_kind_cast(values, a.dtype))
            new = build.pointwise(combine, target._harmless(old), updates.assigned(old, values))
        merged = build.where(target._spread_mask(), new, old)
        is_all = all(e is ... or (isinstance(e, slice) and e == slice(None)) for e in basic)
        return merged if is_all else updates.update(a, basic, merged, None)

    return update


def _reduced(
    actx: LazyArrayContext, call: RoutineCall, selection: MaskedSelection, nodes: Sequence[Node]
) -> object:
    """A reduction of *selection*. It is again a selection if the mask's axis remains."""
    name, signature = call.routine.name, call.routine.signature
    given = dict(cast(BoundArguments, call.run(signature.bind, nodes)).arguments)
    whole = given.pop(next(iter(signature.parameters)))
    axes, crosses_mask = selection._whole_axes(given.get("axis"))
    keepdims, given["axis"] = given.get("keepdims"), tuple(axes)
    if call.operands[0] is not selection or given.get("where") is not None:
        selection._refuse()
    if any(isinstance(x, MaskedSelection) for x in call.operands[1:]):
        selection._refuse()
    if not crosses_mask:
        result = cast(Node, call.routine(selection._harmless(whole), **given))
        dropped = 0 if keepdims else sum(k >= whole.ndim - selection._trailing for k in axes)
        return selection._like(result, selection._trailing - dropped)
    if name == "norm":
        if given.get("ord") is not None or len(axes) not in (1, whole.ndim):
            selection._refuse()
        given["axis"] = axes[0] if len(axes) == 1 else None
    if name in _REDUCTIONS:
        given["where"] = selection._spread_mask()
        whole = selection._harmless(whole)
    else:
        whole = selection._zero_filled(whole)
    needs_elements = name in _EXTREMA and given.get("initial") is None
    if needs_elements:
        least = identity_element(FUNCTIONS[_EXTREMA[name]], whole.dtype)
        given["initial"] = build.constant(least)
    result = cast(Node, call.routine(whole, **given))
    if needs_elements:
        is_empty = build.pointwise("logical_not", reductions.any_(selection._mask.node))
        problem = f"zero-size array to reduction operation {_EXTREMA[name]} which has no identity"
        result = build.fail_if(is_empty, ValueError, problem, result)
    if keepdims:
        first = selection.ndim - selection._trailing - 1
        kept = (*result.shape[:first], *result.shape[first + selection._mask.ndim - 1 :])
        result = build.reshape(result, kept)
    return actx._results(call, result)
