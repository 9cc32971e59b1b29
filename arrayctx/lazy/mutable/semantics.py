"""What is a view and what a copy, and what an assignment does, as NumPy has it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import ref

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arrayctx.core.dtypes import is_scalar
from arrayctx.core.shapes import contiguous_strides
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, Pointwise
from arrayctx.lazy import tracing
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.mutable.handles import (
    ArrayView,
    base_of,
    cell_of,
    path_of,
    require_writeable,
    write,
)
from arrayctx.lazy.mutable.lenses import Path, lenses_between
from arrayctx.lazy.numbers import LazyNumber
from arrayctx.namespace import updates
from arrayctx.namespace.call import RoutineCall
from arrayctx.namespace.methods import ArrayMethods

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

_READ_ONLY = {"broadcast_to", "diag", "diagonal"}
_PARTS = {"real", "imag"}
#: These give the array itself, where they need not convert it.
_CONVERSIONS = {"asarray", "array", "astype", *_PARTS}
#: A 0-d result of these is an array. That of any other function is a scalar.
_ARRAY_MAKERS = {"zeros", "ones", "empty", "full", "asarray", "array", "copy", "where"}
_LIKE = {"zeros_like", "ones_like", "empty_like", "full_like", "copy"}


class _Captures(threading.local):
    #: The version of each base from outside that the function being compiled has read, by its id.
    read: dict[int, tuple[ref[LazyArray], int]] | None = None


captures = _Captures()


class Semantics:
    """A mutable context calls this wherever arrays are made, used or written to."""

    def __init__(self, actx: LazyArrayContext) -> None:
        self._actx = actx

    def made(self, array: LazyArray) -> LazyArray:
        """*array* is new."""
        if (trace := tracing.current.trace) is not None:
            cell_of(array).home = trace
        return array

    def used(self, array: LazyArray) -> None:
        """The value of *array* is about to be read."""
        if isinstance(array, ArrayView):
            array.refresh()
        if captures.read is not None:
            cell = cell_of(base := base_of(array))
            if cell.home is None or not cell.home.active:
                captures.read.setdefault(id(base), (ref(base), cell.version))

    def result(self, call: RoutineCall, node: Node) -> LazyArray:
        """The array for one result of *call*."""
        name = call.routine.name
        operands = [x for x in call.operands if isinstance(x, LazyArray) and not _is_scalar(x)]
        if call.routine.views or name in _PARTS:
            for parent in operands if name == "broadcast_arrays" else operands[:1]:
                if (view := self._view(call, parent, node)) is not None:
                    return view
        array = self._actx._deferred(node)
        if not node.ndim:
            cell_of(array).is_scalar = name not in _ARRAY_MAKERS | _LIKE
        elif node.ndim > 1 and (strides := _strides(call, node, operands)) is not None:
            cell_of(array).strides = strides
        return array

    def is_scalar(self, array: LazyArray) -> bool:
        """Whether *array* stands for a number."""
        return _is_scalar(array)

    def retagged(self, array: LazyArray, spec: ArraySpec) -> LazyArray:
        """The same memory under other tags."""
        if _is_scalar(array):
            return array._with_spec(spec)
        return _fresh(ArrayView(base_of(array), path_of(array), spec))

    def assign(self, array: LazyArray, index: object, value: object) -> None:
        """``array[index] = value``."""
        if _is_scalar(array):
            raise TypeError(f"this {array.dtype} scalar does not support item assignment")
        require_writeable(array)
        entries = index if isinstance(index, tuple) else (index,)
        if not all(map(_is_basic, entries)):
            write(array, array._call(updates.update, array, index, value, None).node)
            return
        target = array[entries if any(each is ... for each in entries) else (*entries, ...)]
        if not _is_same_view(target, value):  # As at the end of x[1:] += y.
            write(target, array._call(updates.assigned, target, value).node)

    def update(self, array: LazyArray, result: LazyArray) -> LazyArray:
        """Finish an augmented assignment."""
        if _is_scalar(array):
            return result
        write(array, ArrayMethods._replace_by(array, result).node)
        return array

    def _view(self, call: RoutineCall, parent: LazyArray, node: Node) -> LazyArray | None:
        name, lenses = call.routine.name, lenses_between(parent.node, node)
        if (
            lenses is None
            or name == "assigned"
            or (parent is not call.operands[0] and name != "broadcast_arrays")
        ):
            return None
        if name in _CONVERSIONS and not lenses:
            return parent
        if name == "getitem" and not _gives_a_view(call, node):
            return None
        path: Path | None = path_of(parent)
        if name == "ravel" and not _is_contiguous(path_of(parent), call.argument("order")):
            return None
        for lens in lenses:
            path = path and path.then(lens)
        if path is None:
            return None
        if name in _READ_ONLY or any(
            n > 1 and not step for n, step in zip(path.shape, path.strides, strict=True)
        ):
            path = replace(path, is_writeable=False)
        return _fresh(ArrayView(base_of(parent), path, node.spec))


def _fresh(view: ArrayView) -> ArrayView:
    view.refresh()
    return view


def _is_scalar(array: LazyArray) -> bool:
    if isinstance(array, ArrayView) or array.ndim:
        return False
    return isinstance(array, LazyNumber) or cell_of(array).is_scalar


def _is_basic(entry: object) -> bool:
    if isinstance(entry, LazyArray):
        return not entry.ndim and entry.dtype.kind in "iu"
    is_integer = is_scalar(entry) and np.asarray(entry).dtype.kind in "iu"
    return is_integer or entry is None or entry is ... or isinstance(entry, slice)


def _gives_a_view(call: RoutineCall, node: Node) -> bool:
    """An index for each axis gives a scalar, and any array among the indices a copy."""
    index = call.args[1]
    assert isinstance(index, tuple)
    has_only_basic = all(map(_is_basic, call.operands[1:])) and not any(
        isinstance(x, bool | np.bool_) for x in index
    )
    return has_only_basic and (bool(node.ndim) or any(each is ... for each in index))


def _is_same_view(a: LazyArray, b: object) -> bool:
    return isinstance(b, ArrayView) and base_of(a) is b.base and path_of(a).lenses == b.path.lenses


def _is_contiguous(path: Path, order: object) -> bool:
    flags = path.footprint().flags
    return flags.f_contiguous if order == "F" else flags.c_contiguous


def _strides(
    call: RoutineCall, node: Node, operands: Sequence[LazyArray]
) -> tuple[int, ...] | None:
    """Those of a new array. NumPy keeps the order in which the operands' axes lie in memory."""
    order = call.argument("order") if "order" in call.routine.signature.parameters else None
    if order == "F" and call.routine.name not in ("reshape", "ravel"):
        return contiguous_strides(node.shape[::-1])[::-1]
    follows = isinstance(node.op, Pointwise) or call.routine.name in _LIKE
    paths = (
        [path_of(x) for x in operands if x.shape == node.shape] if follows and order != "C" else []
    )
    if all(sorted(x.strides, key=abs, reverse=True) == list(x.strides) for x in paths):
        return None
    shape = [min(n, 2) for n in node.shape]
    models = [as_strided(x.footprint(), shape, x.strides) for x in paths]
    allocated = np.nditer([*models, None], ["zerosize_ok"]).operands[-1]
    axes = sorted(range(node.ndim), key=lambda axis: -allocated.strides[axis])
    strides = dict(zip(axes, contiguous_strides(tuple(node.shape[k] for k in axes)), strict=True))
    return tuple(strides[axis] for axis in range(node.ndim))
