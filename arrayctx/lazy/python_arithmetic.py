"""Python's arithmetic, on nodes that stand for Python's numbers, such as a loop's index.

It differs from NumPy's: a result is again a Python number, booleans add up as integers, and
dividing by zero raises. Integers have 64 bits here, so beyond that they raise too.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from arrayctx.core.dtypes import BOOL, FLOAT64, INT64
from arrayctx.graph import Constant, Node, Pointwise, build
from arrayctx.graph.build import cast, fail_if, pointwise
from arrayctx.graph.ranges import bounds, may_wrap
from arrayctx.namespace import pointwise as routines
from arrayctx.ops import FUNCTIONS

REAL, IMAG = operator.attrgetter("real"), operator.attrgetter("imag")
CONJUGATE, IS_INTEGER = operator.methodcaller("conjugate"), operator.methodcaller("is_integer")

#: NumPy's name for each operation.
NAMES: dict[Callable[..., object], str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
    pow: "power",
    operator.pow: "power",
    operator.neg: "negative",
    operator.pos: "positive",
    operator.abs: "absolute",
    operator.invert: "invert",
    operator.and_: "bitwise_and",
    operator.or_: "bitwise_or",
    operator.xor: "bitwise_xor",
    operator.lshift: "left_shift",
    operator.rshift: "right_shift",
    operator.eq: "equal",
    operator.ne: "not_equal",
    operator.lt: "less",
    operator.le: "less_equal",
    operator.gt: "greater",
    operator.ge: "greater_equal",
    round: "rint",
    math.floor: "floor",
    math.ceil: "ceil",
    math.trunc: "trunc",
    REAL: "real",
    IMAG: "imag",
    CONJUGATE: "conjugate",
}
_ROUNDINGS = {"rint", "floor", "ceil", "trunc"}
#: Adding less than this would take more iterations to overflow than any loop makes.
_SMALL_STEP = 1 << 16
_TOO_LARGE = "a Python integer in a compiled loop or branch does not fit in 64 bits"
_COMPLEX_POWER = (
    "a fractional power of a negative Python number is complex, but the program computes a real "
    "one. Add 0j to the base"
)


def evaluate(operation: Callable[..., object], operands: Sequence[Node]) -> Node | None:
    """The node for *operation* on *operands*, or None if a graph cannot compute it."""
    name = NAMES.get(operation)
    if name is None or len(operands) > (1 if name in _ROUNDINGS else 2):
        return None
    if not all(x.spec.weak for x in operands):
        return _as_numpy(name, operands)
    if not (name.startswith("bitwise_") and all(x.dtype == BOOL for x in operands)):
        operands = [weak(cast(x, INT64)) if x.dtype == BOOL else x for x in operands]
    return weak(_as_python(name, operands))


def weak(node: Node) -> Node:
    """The 0-d *node* as a Python number."""
    if isinstance(node.op, Constant) and not node.spec.weak:
        return build.constant(node.dtype.type(node.op.value).item())
    return node.with_spec(node.spec._replace(weak=True))


def _as_numpy(name: str, operands: Sequence[Node]) -> Node:
    if name in ("real", "imag"):
        return (routines.real if name == "real" else routines.imag)(*operands)
    return routines.power_operator(*operands) if name == "power" else pointwise(name, *operands)


def _as_python(name: str, operands: Sequence[Node]) -> Node:
    first, last = operands[0], operands[-1]
    if name in _ROUNDINGS:
        if first.dtype.kind != "f":
            return first
        whole = pointwise(name, first)
        return _fitting(whole, cast(whole, INT64))
    if name == "power" and last.dtype.kind == "i" and _is_negated(last):
        operands = [first, cast(last, FLOAT64)]
    result = _as_numpy(name, operands)
    if name in ("divide", "floor_divide", "remainder") and _may_be_zero(last):
        return fail_if(pointwise("equal", last, 0), ZeroDivisionError, "division by zero", result)
    if name == "power":
        result = _checked_power(first, last, result)
    if name.endswith("_shift") and _may_be_negative(last):
        result = fail_if(pointwise("less", last, 0), ValueError, "negative shift count", result)
    if result.dtype != INT64 or not _may_overflow(name, result, operands):
        return result
    a, b = (cast(x, FLOAT64) for x in operands)
    if name == "left_shift":
        name, b = "multiply", pointwise("exp2", b)
    return _fitting(pointwise(name, a, b), result)


def _checked_power(base: Node, exponent: Node, result: Node) -> Node:
    """*result*, with errors where NumPy's power of real numbers differs from Python's."""
    if result.dtype.kind != "f":
        return result
    if _may_be_zero(base) and _may_be_negative(exponent):
        fails = pointwise(
            "logical_and", pointwise("equal", base, 0), pointwise("less", exponent, 0)
        )
        result = fail_if(fails, ZeroDivisionError, "zero to a negative power", result)
    if _may_be_negative(base) and _may_be_fraction(exponent):
        is_fraction = pointwise("less", pointwise("floor", exponent), exponent)
        fails = pointwise("logical_and", pointwise("less", base, 0), is_fraction)
        result = fail_if(fails, ValueError, _COMPLEX_POWER, result)
    return result


def _is_negated(exponent: Node) -> bool:
    """Whether an integer exponent is meant to be negative, as in ``2**-i``, to give a float."""
    least, greatest = bounds(exponent)
    return least < 0 and (greatest <= 0 or exponent.op == Pointwise(FUNCTIONS["negative"]))


def _may_be_zero(node: Node) -> bool:
    if isinstance(node.op, Constant):
        return node.op.value == 0
    return node.dtype.kind != "i" or bounds(node)[0] <= 0 <= bounds(node)[1]


def _may_be_negative(node: Node) -> bool:
    if isinstance(node.op, Constant):
        return node.op.value.real < 0
    return node.dtype.kind != "i" or bounds(node)[0] < 0


def _may_be_fraction(node: Node) -> bool:
    if isinstance(node.op, Constant):
        return node.op.value.real % 1 != 0
    return node.dtype.kind == "f"


def _may_overflow(name: str, result: Node, operands: Sequence[Node]) -> bool:
    if name in ("add", "subtract") and any(
        max(map(abs, bounds(x))) < _SMALL_STEP for x in operands
    ):
        return False
    grows = name in ("add", "subtract", "multiply", "power", "left_shift")
    return grows and (not isinstance(result.op, Pointwise) or may_wrap(result))


def _fitting(estimate: Node, result: Node) -> Node:
    """*result*, with a check that its *estimate* as a float fits in 64 bits and is not NaN."""
    fits = pointwise("less_equal", pointwise("absolute", estimate), 2.0**63 - 1024)
    return fail_if(pointwise("logical_not", fits), OverflowError, _TOO_LARGE, result)
