"""Python's builtins and ``math`` on traced scalars, whose value they would otherwise ask for.

If all operands are numbers from outside, the call goes on the tape, and Python repeats it in each
call. If one is computed from arrays, the call becomes part of the graph.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from arrayctx.core.dtypes import PYTHON_TYPES, is_scalar
from arrayctx.graph import Node, build
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.pointwise import complex_of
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
# In ``math``, an infinity from finite operands is a ValueError, except in these three sets.
#: These return the infinity.
_MAY_GIVE_INFINITY = {"degrees", "hypot"}
#: These raise OverflowError.
_OVERFLOWING = {"exp", "exp2", "expm1", "sinh", "cosh"}
#: These do too, unless this comparison of the first operand with 0 shows a pole.
_POLES = {"pow": "equal", "lgamma": "less_equal"}


def _is_computed(value: object) -> TypeGuard[LazyArray]:
    """Whether *value* is a scalar that only the program will know."""
    if not isinstance(value, LazyArray) or isinstance(value, GuardedNumber):
        return False
    return not value.ndim and value._state() == "traced"


def _is_for_tape(args: Iterable[object]) -> bool:
    """Whether *args* are all numbers that Python has in each call, and some are traced."""
    traced = [x for x in args if not is_scalar(x)]
    return bool(traced) and all(isinstance(x, GuardedNumber) for x in traced)


def _as_python(x: LazyArray, kind: type) -> LazyArray:
    """The 0-d array *x* as a Python number of that *kind*."""
    return x._context._deferred(weak(build.cast(x.node, np.dtype(kind))))


def conversion(kind: type) -> Function:
    """The proxy of ``int``, ``float`` or ``complex``."""

    def convert(*args: object, **kwargs: object) -> object:
        if _is_for_tape(args) and not kwargs:
            return calculate(kind, *args)
        if kind is complex and len(args) == 2 and any(map(_is_computed, args)):
            a, b = (cast(complex, convert(x)) for x in args)
            real, imag = a.real - b.imag, a.imag + b.real  # `a + b * 1j` would make NaNs of inf.
            actx = next(filter(_is_computed, args))._context
            return actx._deferred(weak(complex_of(as_node(real), as_node(imag))))
        if len(args) != 1 or not _is_computed(x := args[0]):
            return kind(*args, **kwargs)
        if kind is int and x.dtype.kind == "f":
            return calculate(math.trunc, _as_python(x, float))
        return _as_python(x, kind)

    return convert


def math_function(actx: LazyArrayContext, real: Function) -> Function:
    """The proxy of ``round``, or of a function of ``math`` or ``cmath``."""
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
        own = actx.np.abs if name == "hypot" and len(args) == 1 else getattr(actx.np, name)
        result = as_node(functools.reduce(own, operands) if len(args) > 2 else own(*operands))
        if result.dtype.kind == "f":
            result = _checked(name, result, operands)
        return actx._deferred(weak(result))

    return function


def _checked(name: str, result: Node, operands: Sequence[object]) -> Node:
    """*result*, with the errors that ``math`` raises where NumPy gives a NaN or an infinity."""
    nodes = list(map(as_node, operands))
    has_nan = _combined("logical_or", [pointwise("isnan", x) for x in nodes])
    invalid = pointwise("greater", pointwise("isnan", result), has_nan)
    if name not in _MAY_GIVE_INFINITY:
        is_finite = _combined("logical_and", [pointwise("isfinite", x) for x in nodes])
        infinite = pointwise("logical_and", is_finite, pointwise("isinf", result))
        if name in _OVERFLOWING:
            result = build.fail_if(infinite, OverflowError, "math range error", result)
        elif name in _POLES:
            at_pole = pointwise(_POLES[name], nodes[0], 0)
            overflows = pointwise("greater", infinite, at_pole)
            result = build.fail_if(overflows, OverflowError, "math range error", result)
            invalid = pointwise("logical_or", invalid, pointwise("logical_and", infinite, at_pole))
        else:
            invalid = pointwise("logical_or", invalid, infinite)
    return build.fail_if(invalid, ValueError, "math domain error", result)


def _combined(name: str, nodes: Sequence[Node]) -> Node:
    return functools.reduce(functools.partial(pointwise, name), nodes)


def extremum(actx: LazyArrayContext, real: Function) -> Function:
    """The proxy of ``min`` or ``max``. As in Python, a NaN wins only if it comes first."""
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
