"""Python's builtins and ``math`` on traced scalars, whose value they would otherwise ask for."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, cast

import numpy as np

from arrayctx.core.dtypes import PYTHON_TYPES, is_scalar
from arrayctx.graph import Node, build
from arrayctx.jitting.tape import GuardedNumber
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.control import as_node
from arrayctx.lazy.numbers import calculate, is_number
from arrayctx.lazy.python_arithmetic import weak

if TYPE_CHECKING:
    from typing import TypeGuard

    from arrayctx.lazy.context import LazyArrayContext

Function = Callable[..., object]

_ROUNDINGS: set[object] = {round, math.floor, math.ceil, math.trunc}
#: The functions of ``math`` that the namespace has under the same name and with the same meaning.
_SAME = (
    {"sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "hypot"}
    | {"sin", "cos", "tan", "asin", "acos", "atan", "atan2", "degrees", "radians"}
    | {"sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "lgamma"}
    | {"fabs", "fmod", "copysign", "isnan", "isinf", "isfinite"}
)
_WITH_SEVERAL_RESULTS = {"frexp", "modf", "polar"}


def _is_computed(value: object) -> TypeGuard[LazyArray]:
    """Whether *value* is a scalar that only the program will know."""
    if not isinstance(value, LazyArray) or isinstance(value, GuardedNumber):
        return False
    return not value.ndim and value._state() == "traced"


def _is_for_tape(args: Iterable[object]) -> bool:
    traced = [x for x in args if not is_scalar(x)]
    return bool(traced) and all(isinstance(x, GuardedNumber) for x in traced)


def _as_python(x: LazyArray, kind: type) -> LazyArray:
    return x._context._deferred(weak(build.cast(x.node, np.dtype(kind))))


def conversion(kind: type) -> Function:
    """``int``, ``float`` or ``complex``."""

    def convert(*args: object, **kwargs: object) -> object:
        if _is_for_tape(args) and not kwargs:
            return calculate(kind, *args)
        if kind is complex and len(args) == 2 and any(map(_is_computed, args)):
            real, imag = (cast(complex, convert(x)) for x in args)
            return real + imag * 1j
        if len(args) != 1 or not _is_computed(x := args[0]):
            return kind(*args, **kwargs)
        if kind is int and x.dtype.kind == "f":
            return calculate(math.trunc, _as_python(x, float))
        return _as_python(x, kind)

    return convert


def math_function(actx: LazyArrayContext, real: Function) -> Function:
    """``round``, or a function of ``math`` or ``cmath``."""
    name, to_float = real.__name__, conversion(float)

    def function(*args: object, **kwargs: object) -> object:
        if kwargs or name in _WITH_SEVERAL_RESULTS:
            return real(*args, **kwargs)
        if _is_for_tape(args):
            return calculate(real, *args)
        if not any(map(_is_computed, args)):
            return real(*args)
        if real in _ROUNDINGS and len(args) == 1 and _is_computed(x := args[0]):
            return calculate(real, _as_python(x, float if x.dtype.kind == "f" else int))
        if name not in _SAME or real.__module__ != "math":
            return real(*args)
        if name == "log" and len(args) == 2:
            return cast(float, function(args[0])) / cast(float, function(args[1]))
        operands = list(map(to_float, args))
        own = getattr(actx.np, name)
        result = as_node(functools.reduce(own, operands) if len(args) > 2 else own(*operands))
        if result.dtype.kind == "f":
            result = _checked(name, result, operands)
        return actx._deferred(weak(result))

    return function


def _checked(name: str, result: Node, operands: Iterable[object]) -> Node:
    """Where NumPy makes a NaN or an infinity of finite numbers, ``math`` raises."""
    is_finite = [build.pointwise("isfinite", as_node(x)) for x in operands]
    from_finite = functools.reduce(functools.partial(build.pointwise, "logical_and"), is_finite)
    fails = build.pointwise("greater", from_finite, build.pointwise("isfinite", result))
    if name in ("exp", "exp2", "expm1", "sinh", "cosh"):
        return build.fail_if(fails, OverflowError, "math range error", result)
    return build.fail_if(fails, ValueError, "math domain error", result)


def extremum(actx: LazyArrayContext, real: Function) -> Function:
    """``min`` or ``max``. They keep the first of two values unless the second beats it."""
    xp = actx.np

    def choose(a: object, b: object) -> object:
        if _is_for_tape((a, b)):
            return calculate(real, a, b)
        if not (_is_computed(a) or _is_computed(b)) or xp.ndim(a) or xp.ndim(b):
            return real(a, b)
        chosen = cast(LazyArray, xp.where((xp.less if real is min else xp.greater)(b, a), b, a))
        if all(is_number(x) and not isinstance(x, np.generic) for x in (a, b)):
            return _as_python(chosen, PYTHON_TYPES[chosen.dtype.kind])
        return chosen[()]

    def function(*args: object, **kwargs: object) -> object:
        if kwargs or not args:
            return real(*args, **kwargs)
        if len(args) == 1 and isinstance(x := args[0], LazyArray) and x.ndim == 1 and x.size:
            return choose(x[0], (xp.nanmin if real is min else xp.nanmax)(x))
        values = list(cast("Iterable[object]", args[0])) if len(args) == 1 else args
        return functools.reduce(choose, values) if values else real(values)

    return function
