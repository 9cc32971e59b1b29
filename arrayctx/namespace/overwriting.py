"""NumPy's functions that change their first argument, such as ``copyto`` and ``put``.

Each routine returns the new entries of that argument, and ``writing.py`` stores them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from arrayctx.core.dtypes import BOOL, Casting, HostArray
from arrayctx.graph import Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.graph.build.pointwise import complex_of
from arrayctx.namespace.indexing import take
from arrayctx.namespace.joining import same_kind_cast
from arrayctx.namespace.routine import Indices, routine
from arrayctx.namespace.shape import ravel
from arrayctx.namespace.updates import assigned, update


def _on_copy(function: Callable[..., None]) -> Callable[..., object]:
    """Make a NumPy function that writes in place return a changed copy instead."""

    def run(target: HostArray, /, *args: object, **kwargs: object) -> HostArray:
        result = np.array(target)
        function(result, *args, **kwargs)
        return result

    return run


def _numpy_copyto(
    dst: HostArray, src: HostArray, casting: Casting = "same_kind", where: HostArray | None = None
) -> None:
    np.copyto(dst, src, casting, True if where is None else where)


@routine(_on_copy(_numpy_copyto), weak=True, in_place=True)
def copyto(
    dst: Node, /, src: Node, casting: Casting = "same_kind", where: Node | None = None
) -> Node:
    """Copy *src* into *dst*, wherever *where* is true."""
    new = assigned(dst, same_kind_cast(src, dst.dtype, casting))
    if where is None:
        return new
    if where.dtype != BOOL and not where.spec.weak:
        raise TypeError(f"where= must be boolean, not {where.dtype}")
    return build.where(build.broadcast_to(where, dst.shape), new, dst)


@routine(_on_copy(np.fill_diagonal), weak=True, in_place=True)
def fill_diagonal(a: Node, /, val: Node, wrap: bool = False) -> Node:
    """Write *val* to the main diagonal of *a*, repeating its entries if there are too few."""
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"an array of shape {a.shape} has no main diagonal")
    step = sum(a.shape[-1] ** k for k in range(a.ndim))
    places = slice(0, None if wrap else a.shape[-1] ** a.ndim, step)
    if not val.size:
        return a
    values = _cycled(val, a, len(range(a.size)[places]))
    return build.reshape(update(ravel(a), (places,), values, None), a.shape)


def _numpy_putmask(a: HostArray, mask: HostArray, values: HostArray) -> None:
    np.putmask(a, np.asarray(mask, bool), np.asarray(values, a.dtype))


@routine(_on_copy(_numpy_putmask), weak=True, in_place=True)
def putmask(a: Node, /, mask: Node, values: Node) -> Node:
    """Set ``a.flat[k]`` to ``values[k]`` wherever ``mask.flat[k]`` is true. *values* repeats."""
    if mask.size != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if not values.size:
        return a
    new = build.reshape(_cycled(values, a, a.size), a.shape)
    return build.where(build.reshape(mask, a.shape), new, a)


@routine(_on_copy(np.put), weak=True, in_place=True)
def put(
    a: Node, /, ind: Indices, v: Node, mode: Literal["raise", "wrap", "clip"] = "raise"
) -> Node:
    """Write *v* at the positions *ind* of the flattened *a*, repeating it if it is too short."""
    if ind.size and not a.size:
        raise IndexError("cannot replace elements of an empty array")
    if not (v.size and ind.size):
        return a
    positions = take(build.iota(a.size), ravel(ind), mode=mode)
    return build.reshape(update(ravel(a), (positions,), _cycled(v, a, ind.size), None), a.shape)


@routine(None, weak=True, in_place=True)
def set_part(a: Node, /, values: Node, name: Literal["real", "imag"]) -> Node:
    """``a.real = values`` or ``a.imag = values``."""
    if a.dtype.kind == "c":
        return with_part(a, name, assigned(pointwise(name, a), values))
    if name == "imag":
        raise TypeError("array does not have imaginary part to set")
    return assigned(a, values)


def with_part(z: Node, name: str, part: Node) -> Node:
    """*z* with another ``real`` or ``imag`` part."""
    if name == "real":
        return complex_of(part, pointwise("imag", z))
    return complex_of(pointwise("real", z), part)


def _cycled(values: Node, target: Node, count: int) -> Node:
    """*count* entries of *values* in the dtype of *target*, repeated if there are too few."""
    flat = ravel(cast(values, target.dtype))
    if flat.size == 1:
        return build.broadcast_to(flat, (count,))
    if flat.size >= count:
        return build.slice_axis(flat, 0, slice(count))
    return take(flat, build.iota(count), mode="wrap")
