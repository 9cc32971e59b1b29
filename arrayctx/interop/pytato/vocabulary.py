"""How our operations are spelt in pytato's index lambdas, for writing and reading alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import pymbolic.primitives as p
from pytools.tag import UniqueTag

from arrayctx.core.dtypes import DType
from arrayctx.core.shapes import Shape
from arrayctx.graph import Input, Primitive

#: Scalar functions as expressions that take their operands in a tuple.
CHAINS = {
    "add": p.Sum,
    "multiply": p.Product,
    "logical_and": p.LogicalAnd,
    "logical_or": p.LogicalOr,
    "bitwise_and": p.BitwiseAnd,
    "bitwise_or": p.BitwiseOr,
    "bitwise_xor": p.BitwiseXor,
}

#: Scalar functions as expressions with a field for each operand.
OPERATORS = {
    "divide": p.Quotient,
    "floor_divide": p.FloorDiv,
    "remainder": p.Remainder,
    "power": p.Power,
    "left_shift": p.LeftShift,
    "right_shift": p.RightShift,
    "logical_not": p.LogicalNot,
    "invert": p.BitwiseNot,
    "where": p.If,
}

COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}

#: The prefixes of pytato's names for functions, and of ours.
C99, OWN = "pytato.c99.", "arrayctx."

_SAME_IN_C99 = "sqrt exp log log10 sin cos tan sinh cosh tanh floor ceil isnan real imag"

#: The functions that pytato has, on floating-point and complex operands.
C99_NAMES = {
    **{name: name for name in _SAME_IN_C99.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")},
    "absolute": "abs",
    "conjugate": "conj",
}


@p.expr_dataclass()
class Opaque(p.Variable):
    """A function of whole arrays that stands for a primitive which pytato cannot express.

    To pytato it is a name like any other. A call of it is an index lambda's whole expression.
    """

    op: Primitive
    operands: tuple[tuple[Shape, DType], ...]
    result: tuple[Shape, DType]

    mapper_method: ClassVar[str] = "map_variable"


@dataclass(frozen=True)
class IndicesInBounds(UniqueTag):
    """Marks an index lambda whose computed indices need no check."""


@dataclass(frozen=True)
class Argument(UniqueTag):
    """Ties a placeholder to the argument of a compiled function."""

    op: Input


def index_name(axis: int) -> str:
    """The variable that runs along an axis of an index lambda."""
    return f"_{axis}"
