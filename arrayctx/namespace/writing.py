"""The calls that write to an array: ``out=``, a ufunc's ``where=`` and ``at``, and ``copyto``.

Each computes the array's new entries with pure routines, and ends in ``array[...] = entries``. So
they are alike on all contexts whose arrays are mutable.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from arrayctx.containers.protocol import is_array_container
from arrayctx.containers.zipping import map_leaves
from arrayctx.core.dtypes import DType, HostArray, integer_range, is_scalar
from arrayctx.core.errors import TracedValueError
from arrayctx.namespace import creation, indexing, overwriting, pointwise, shape, updates
from arrayctx.namespace.call import AnyRoutine
from arrayctx.namespace.dispatch import Apply, invoke_pure, list_results
from arrayctx.namespace.methods import ArrayMethods, immutable_error
from arrayctx.typing import Array

#: The ufuncs whose ``at`` is a single scatter, and the function with which that scatter combines.
_SCATTERED = {name: name for name in ("add", "multiply", "maximum", "minimum")} | {
    "subtract": "add"
}


def invoke_writing(
    apply: Apply, routine: AnyRoutine, args: Sequence[object], keywords: Mapping[str, object]
) -> object:
    """Call *routine* with arguments of which one may be an array to write to."""
    kwargs = dict(keywords)
    if routine.in_place:
        first = next(iter(routine.signature.parameters))
        target = args[0] if args else kwargs.get(first)
        map_leaves(functools.partial(_require_mutable, routine.name + "()"), [target])
        map_leaves(_store, [target, invoke_pure(apply, routine, *args, **kwargs)])
        return None
    args, outs = _split_outs(routine, args, kwargs)
    mask = kwargs.pop("where", True) if routine.is_elementwise else True
    if mask is True and all(each is None for each in outs):
        return invoke_pure(apply, routine, *args, **kwargs)
    if len(outs) == 1 and any(map(is_array_container, (mask, *outs))):
        leafwise = functools.partial(_compute_into, apply, routine, kwargs, 1)
        results = map_leaves(leafwise, [mask, *outs, *args])
        return results if outs[0] is None else outs[0]
    return _compute_into(apply, routine, kwargs, len(outs), mask, *outs, *args)


def _split_outs(
    routine: AnyRoutine, args: Sequence[object], kwargs: dict[str, object]
) -> tuple[Sequence[object], Sequence[object]]:
    """The positional arguments without ``out``, and an array or None to write each result to."""
    at, count = routine.out_position, routine.ufunc.nout if routine.ufunc else 1
    given = args[at : at + count]
    if not routine.takes_out:
        return args, [None]
    if given and "out" in kwargs:
        raise TypeError(f"{routine.name}() got out both by position and by name")
    if given:
        rest = [None, *args[at + count :]] if args[at + count :] else []
        return [*args[:at], *rest], [*given, *[None] * (count - len(given))]
    out = kwargs.pop("out", None)
    outs = [None] * count if out is None else out if isinstance(out, tuple) else [out]
    if len(outs) != count:
        raise ValueError(f"out of {routine.name}() must be a tuple with an entry for each result")
    return args, outs


def _compute_into(
    apply: Apply,
    routine: AnyRoutine,
    kwargs: Mapping[str, object],
    count: int,
    mask: object,
    *arrays: object,
) -> object:
    """Run *routine*, and store its results where *mask* is true.

    The first *count* of *arrays* are the arrays to write to, or None. The rest are the arguments.
    """
    outs, args = cast("Sequence[Array | None]", arrays[:count]), arrays[count:]
    for out in outs:
        if out is not None:
            _require_mutable(f"{routine.name}() with out=", out)
            if not getattr(getattr(out, "flags", None), "writeable", True):
                raise ValueError("output array is read-only")
    if mask is not True:
        # An entry that is left out must give no fault, no warning, and no NaN in a derivative.
        args = tuple(_ones_outside(apply, mask, each) for each in args)
    if routine.ufunc is None and _accumulates_in(routine, args, kwargs, outs[0]):
        kwargs = {**kwargs, "dtype": cast(Array, outs[0]).dtype}
    results = cast("list[Array]", list_results(invoke_pure(apply, routine, *args, **kwargs)))
    written = []
    for out, result in zip(outs, results, strict=True):
        if out is None:
            zero = result.dtype.type(0)
            written.append(
                result if mask is True else _call(apply, pointwise.where, mask, result, zero)
            )
            continue
        if not routine.is_elementwise and result.shape != out.shape:
            raise ValueError(f"out of {routine.name}() must have shape {result.shape}")
        if np.broadcast_shapes(result.shape, out.shape) != out.shape:
            raise ValueError(f"a result of shape {result.shape} does not fit out, of {out.shape}")
        if mask is True and result.dtype == out.dtype and not is_scalar(result):
            _store(out, result)
        else:
            casting, where = kwargs.get("casting", "same_kind"), None if mask is True else mask
            _store(out, _call(apply, overwriting.copyto, out, result, casting, where))
        written.append(out)
    return written[0] if count == 1 else tuple(written)


def _ones_outside(apply: Apply, mask: object, operand: object) -> object:
    """*operand* with ones where *mask* is false."""
    if not getattr(operand, "ndim", 0):
        return operand
    return _call(apply, pointwise.where, mask, operand, cast(Array, operand).dtype.type(1))


def _accumulates_in(
    routine: AnyRoutine, args: Sequence[object], kwargs: Mapping[str, object], out: Array | None
) -> bool:
    """Whether a sum or the like takes its dtype from *out*, which is wider than its operand."""
    names = list(routine.signature.parameters)
    if out is None or "dtype" not in names[len(args) :] or kwargs.get("dtype") is not None:
        return False
    own = getattr(args[0], "dtype", None) if args and "axis" in names else None
    return own is not None and out.dtype.kind in "fc" and np.can_cast(own, out.dtype)


def ufunc_at(
    apply: Apply, routine: AnyRoutine, a: object, indices: object, b: object = None, /
) -> None:
    """``ufunc.at``: apply *routine* in place to ``a[indices]``, as often as an index occurs."""
    name, is_binary = routine.name, routine.out_position == 2
    _require_mutable(f"{name}.at()", a, "use actx.np.at(x)[index]")
    if is_binary == (b is None):
        raise ValueError(f"{name}.at() takes {'a' if is_binary else 'no'} second operand")
    array = cast(Array, a)
    values = (
        [_call(apply, creation.asarray, b)]
        if _is_number_or_list(b)
        else [cast(Array, b)] * is_binary
    )
    is_logical = array.dtype == np.bool_ and name == "subtract"
    if name in _SCATTERED and _casts_within_kind(values[0], array) and not is_logical:
        operand = _without_wrapping(apply, routine, values[0], array.dtype)
        operand = _call(apply, creation.asarray, operand, array.dtype)
        operand = -operand if name == "subtract" else operand
        _store(a, _call(apply, updates.update, a, indices, operand, _SCATTERED[name]))
        return
    numbered = _call(apply, creation.arange, array.size).reshape(array.shape)
    positions = _call(apply, indexing.getitem, numbered, indices)
    values = [_call(apply, shape.broadcast_to, x, positions.shape).ravel() for x in values]
    entries = _call(apply, shape.ravel, a)
    for chosen, at in _rounds(name, positions):
        operands = [
            _call(apply, indexing.take, x, index)
            for x, index in zip([entries, *values], [at, chosen], strict=False)
        ]
        entries = _call(apply, updates.update, entries, at, _call(apply, routine, *operands), None)
    _store(a, entries.reshape(array.shape))


def _without_wrapping(apply: Apply, routine: AnyRoutine, values: Array, dtype: DType) -> Array:
    """Clamp the integer *values* of a ``maximum`` or ``minimum`` that lose to all of *dtype*.

    Otherwise the cast would wrap them around, and -1 would be the maximum in an unsigned array.
    """
    if routine.name not in ("maximum", "minimum") or not {values.dtype.kind, dtype.kind} <= {*"iu"}:
        return values
    if np.can_cast(values.dtype, dtype):
        return values
    least, greatest = zip(integer_range(values.dtype), integer_range(dtype), strict=True)
    return _call(apply, routine, values, max(least) if routine.name == "maximum" else min(greatest))


def _is_number_or_list(value: object) -> bool:
    return is_scalar(value) or isinstance(value, list | tuple)


def _casts_within_kind(values: Array, array: Array) -> bool:
    kinds = {values.dtype.kind, array.dtype.kind}
    return np.can_cast(values.dtype, array.dtype, "same_kind") or kinds == {"i", "u"}


def _rounds(name: str, positions: Array) -> Sequence[tuple[HostArray, HostArray]]:
    """Split *positions* into rounds without repeats: first occurrences, then second ones, etc.

    Each round is the indices into *positions*, and the positions there.
    """
    try:
        at = np.array(cast(HostArray, positions).tolist(), np.int64).ravel()
    except TracedValueError as error:
        raise TracedValueError(
            f"this {name}.at() needs indices that are known while compiling. Any indices do for "
            f"{', '.join(_SCATTERED)}, with values that can be cast to the array's kind."
        ) from error
    remaining, rounds = np.arange(at.size), []
    while remaining.size:
        first = np.unique(at[remaining], return_index=True)[1]
        rounds.append((remaining[first], at[remaining[first]]))
        remaining = np.delete(remaining, first)
    return rounds


def _call(apply: Apply, routine: AnyRoutine, /, *args: object) -> Array:
    return cast(Array, invoke_pure(apply, routine, *args))


def _require_mutable(what: str, target: object, instead: str = "") -> None:
    if isinstance(target, np.ndarray) or (isinstance(target, ArrayMethods) and target._is_mutable):
        return
    if is_scalar(target) or not hasattr(target, "dtype"):
        raise TypeError(f"{what} writes to an array, not to a {type(target).__name__}")
    raise immutable_error(what, instead or "compute a new array")


def _store(target: object, entries: object) -> None:
    if isinstance(target, np.ndarray) and not isinstance(entries, np.ndarray):
        raise TypeError(
            "an array of this context cannot be written into a NumPy array, as out= or += would. "
            "Use the result, and move arrays with actx.from_numpy(x) or actx.to_numpy(x). A "
            "function that is differentiated or mapped must make such an array with actx.np."
        )
    cast(HostArray, target)[...] = cast(HostArray, entries)
