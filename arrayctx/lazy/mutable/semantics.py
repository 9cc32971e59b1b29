"""NumPy's rules for which results are views or scalars, and for what an assignment does."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from arrayctx.containers.protocol import is_array_container
from arrayctx.core.dtypes import HostArray, is_scalar
from arrayctx.core.errors import TracedValueError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node
from arrayctx.lazy import tracing
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.lazy.mutable import patching, shortcuts
from arrayctx.lazy.mutable.handles import (
    PLAIN,
    SCALAR,
    ArrayView,
    Flags,
    Traits,
    base_of,
    cell_of,
    is_scalar_array,
    model_of,
    note_read,
    path_of,
    require_writeable,
    take_buffer,
    write,
)
from arrayctx.lazy.mutable.layouts import LIKE, lies_in, order_of, strides_of
from arrayctx.lazy.mutable.lenses import Path, lenses_between
from arrayctx.namespace import updates
from arrayctx.namespace.call import HostValue, RoutineCall, copy_error, forbids_copy
from arrayctx.namespace.dispatch import map_results
from arrayctx.namespace.methods import ArrayMethods

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

_READ_ONLY = {"broadcast_to", "diagonal", "diag"}
#: These may give views too, though their routines are not marked so.
_ALSO_VIEWS = {"real", "imag", "einsum", "ascontiguousarray", "asfortranarray"}
#: Each result of these is a view of the operand at its own position.
_ONE_BY_ONE = {"broadcast_arrays", "atleast_1d", "atleast_2d", "atleast_3d"}
#: These return the array itself if it needs no conversion.
_CONVERSIONS = {"asarray", "array", "astype", "ascontiguousarray", "asfortranarray", "real"}
#: A 0-d result of these is an array. That of any other function is a scalar.
_ARRAY_MAKERS = {"zeros", "ones", "empty", "full", "where", "reshape", "broadcast_to"} | (
    LIKE - {"nan_to_num"}
)


class Semantics:
    """A mutable context calls this wherever arrays are made, used or written to."""

    def __init__(self, actx: LazyArrayContext) -> None:
        self._actx = actx

    read_quickly = staticmethod(shortcuts.read)

    def made(self, array: LazyArray) -> LazyArray:
        """Note that *array* is new. If it is computed and 0-d, it counts as a scalar."""
        if (trace := tracing.current.trace) is not None:
            cell_of(array).home = trace
        if not array.spec.shape and array._buffer is DEFERRED:
            cell_of(array).traits = SCALAR
        return array

    def used(self, array: LazyArray) -> None:
        """Note that the value of *array* is about to be read."""
        if isinstance(array, ArrayView):
            array.refresh()
        note_read(array)

    def protect(self, array: LazyArray) -> LazyArray:
        """Make *array* read-only."""
        Flags(array).writeable = False
        return array

    def is_scalar(self, array: LazyArray) -> bool:
        """Whether *array* stands for a number."""
        return is_scalar_array(array)

    def writeable(self, array: object) -> LazyArray:
        """*array* thawed. As on the NumPy context, one that is read-only is copied."""
        own = self._actx._thaw(array)
        return own if path_of(own).is_writeable else self._actx._deferred(own.node)

    def with_own_operands(self, call: RoutineCall) -> RoutineCall:
        """*call* with read-only lazy arrays for its frozen and NumPy operands.

        A write to a view of such an operand could not reach the original.
        """
        if not any(map(_is_other_array, call.operands)):
            return call
        thaw = self._actx._thaw
        return call.on([self.protect(thaw(x)) if _is_other_array(x) else x for x in call.operands])

    def results(self, call: RoutineCall, nodes: object) -> object:
        """The arrays for the *nodes* that *call* has built."""
        places = itertools.count() if call.routine.name in _ONE_BY_ONE else itertools.repeat(0)
        return map_results(lambda node: self._result(call, node, next(places)), nodes)

    def retagged(self, array: LazyArray, spec: ArraySpec) -> LazyArray:
        """A view of all of *array* that has the tags of *spec*."""
        if not is_scalar_array(array):
            return ArrayView(base_of(array), path_of(array), spec)
        twin = array._with_spec(spec)
        cell_of(twin).traits = SCALAR
        return twin

    def base(self, array: LazyArray) -> LazyArray | None:
        return array.owner if isinstance(array, ArrayView) else None

    def flags(self, array: LazyArray) -> Flags:
        return Flags(array)

    def place(self, array: LazyArray) -> tuple[object, HostArray]:
        """See :meth:`ArrayMethods._memory`."""
        if path_of(array).offset is None:
            raise TracedValueError(
                "cannot tell which memory a view shares if its index is computed"
            )
        self.used(array)
        cell_of(base_of(array)).is_compared = True
        return object() if is_scalar_array(array) else base_of(array), model_of(array)

    def assign(self, array: LazyArray, index: object, value: object) -> None:
        """``array[index] = value``."""
        if is_scalar_array(array):
            raise TypeError(f"this {array.dtype} scalar does not support item assignment")
        require_writeable(array)
        if shortcuts.assign(array, index, value):
            return
        if is_array_container(value):
            raise TypeError(f"cannot assign a {type(value).__name__} to the elements of an array")
        indices = index if isinstance(index, tuple) else (index,)
        if all(map(_is_basic, indices)):
            target = array[indices if any(each is ... for each in indices) else (*indices, ...)]
            if target.size and _is_same_view(target, value):  # As at the end of x[1:] += y.
                return
            source = array._call(updates.assigned, target, value)
            if target.size:
                self._settle(target, value)
                self.store(target, source)
        elif not self._patch_elements(array, indices, value):
            write(array, array._call(updates.update, array, index, value, None).node)

    def update(self, array: LazyArray, result: LazyArray) -> LazyArray:
        """Finish an augmented assignment."""
        if is_scalar_array(array):
            return result
        require_writeable(array)
        source = ArrayMethods._replace_by(array, result)
        self._settle(array, result)
        self.store(array, source)
        return array

    def store(self, array: LazyArray, source: LazyArray) -> None:
        """``array[...] = source``, which has its shape and dtype."""
        is_whole = not path_of(array).lenses and tracing.current.trace is None
        if patching.is_small_window(array):
            self._patcher.write_window(array, source)
        elif is_whole and source._buffer is not DEFERRED:
            take_buffer(base_of(array), source._value())
        else:
            write(array, source.node)

    @cached_property
    def _patcher(self) -> patching.Patcher:
        return patching.Patcher(self._actx)

    def _settle(self, target: LazyArray, value: object) -> None:
        """Evaluate *value* before a write in place, so that it no longer holds the old buffer."""
        if isinstance(value, LazyArray) and patching.is_small_window(target):
            self._actx._ready([value])

    def _patch_elements(self, array: LazyArray, index: tuple[object, ...], value: object) -> bool:
        """Write in place if integer arrays pick few elements of a large base. False otherwise."""
        is_base, xp = not isinstance(array, ArrayView), self._actx.np
        if not (is_base and patching.is_large(array) and all(map(_has_integers, index))):
            return False
        if patching.MIN_RATIO * (picked := array[index]).size > array.size:
            return False
        patch = array._call(updates.assigned, picked, value)
        # A wrong index raises here, and leaves the array as it is.
        self._actx._ready([picked, *([value] if isinstance(value, LazyArray) else [])])
        self._patcher.write_elements(array, tuple(map(xp.asarray, index)), patch)
        return True

    def _result(self, call: RoutineCall, node: Node, place: int) -> LazyArray:
        """The array for one result of *call*. If it is a view, it is of the operand at *place*."""
        name = call.routine.name
        parent = call.operands[place] if call.operands else None
        if isinstance(parent, LazyArray) and not is_scalar_array(parent):
            may_be_view = name in _ALSO_VIEWS or (call.routine.views and name != "assigned")
            if may_be_view and (view := self._view(call, parent, node)) is not None:
                return view
            if name == "nan_to_num" and forbids_copy(call.argument("copy")):
                return self.update(parent, self._actx._deferred(node))
            if may_be_view and name != "astype" and forbids_copy(call.kwargs.get("copy")):
                raise copy_error("its elements lie in another order")
        array = self._actx._deferred(node)
        if node.ndim > 1 and (strides := strides_of(call, node.shape)) is not None:
            cell_of(array).traits = Traits(strides)
        elif not node.ndim and name in _ARRAY_MAKERS and not _stays_scalar(name, parent):
            cell_of(array).traits = PLAIN
        is_zero = name == "imag" and isinstance(parent, LazyArray) and parent.dtype.kind != "c"
        return self.protect(array) if is_zero or self._stands_for_host(call, node) else array

    def _stands_for_host(self, call: RoutineCall, node: Node) -> bool:
        """Whether the NumPy context, for which this one traces, would return its operand."""
        if call.routine.name != "asarray" or call.kwargs.get("copy"):
            return False
        given = call.operands[0]
        if not (isinstance(given, HostValue) and given.is_given):
            return False
        return given.array.dtype == node.dtype and self._actx._can_write_back(given.array)

    def _view(self, call: RoutineCall, parent: LazyArray, node: Node) -> LazyArray | None:
        """The view of *parent* whose value is *node*, or None if NumPy would make a copy."""
        name = call.routine.name
        if name == "getitem" and not _gives_a_view(call, node):
            return None
        if name in ("flip", "einsum") and (not node.ndim or len(call.operands) > 1):
            return None
        if name == "imag" and parent.dtype.kind != "c":
            return None
        if name not in ("real", "imag") and node.dtype != parent.dtype:
            return None
        if name in _CONVERSIONS and not lies_in(parent, order_of(call)):
            return None
        if name == "ravel" and not lies_in(parent, "F" if order_of(call) == "F" else "C"):
            return None
        if (lenses := lenses_between(parent.node, node)) is None:
            return None
        if name in _CONVERSIONS and not lenses:
            return parent
        path: Path | None = path_of(parent)
        for lens in lenses:
            path = path and path.then(lens)
        if path is None:
            return None
        repeats = any(n > 1 and not step for n, step in zip(path.shape, path.strides, strict=True))
        if name in _READ_ONLY or repeats:
            path = replace(path, is_writeable=False)
        return ArrayView(base_of(parent), path, node.spec)


def _is_other_array(operand: object) -> bool:
    """Whether *operand* is a frozen or NumPy array with at least one axis."""
    is_array = isinstance(operand, np.ndarray) or hasattr(operand, "spec")
    return is_array and not isinstance(operand, LazyArray) and bool(getattr(operand, "shape", ()))


def _stays_scalar(name: str, operand: object) -> bool:
    is_method = name in ("astype", "copy", "imag")
    return is_method and isinstance(operand, LazyArray) and is_scalar_array(operand)


def _is_basic(entry: object) -> bool:
    """Whether *entry* is a basic index. A 0-d array is not, since it gives a copy."""
    if isinstance(entry, LazyArray):
        return is_scalar_array(entry) and entry.dtype.kind in "iu"
    is_integer = is_scalar(entry) and np.asarray(entry).dtype.kind in "iu"
    return is_integer or entry is None or entry is ... or isinstance(entry, slice)


def _has_integers(entry: object) -> bool:
    if isinstance(entry, list):
        return all(type(each) is int for each in entry) and bool(entry)
    if isinstance(entry, LazyArray | np.ndarray | np.integer):
        return entry.dtype.kind in "iu"
    return type(entry) is int


def _gives_a_view(call: RoutineCall, node: Node) -> bool:
    """An index for each axis gives a scalar, and any array among the indices a copy."""
    index = call.args[1]
    assert isinstance(index, tuple)
    has_only_basic = all(map(_is_basic, call.operands[1:])) and not any(
        isinstance(x, bool | np.bool_) for x in index
    )
    return has_only_basic and (bool(node.ndim) or any(each is ... for each in index))


def _is_same_view(a: LazyArray, b: object) -> bool:
    if not isinstance(b, LazyArray) or base_of(a) is not base_of(b):
        return False
    return path_of(a).lenses == path_of(b).lenses
