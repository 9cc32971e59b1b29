"""Broadcasting and outer products that go deeper into containers than their operators do."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from arrayctx.containers.arithmetic import rules_of
from arrayctx.containers.operators import Operator, combine, define_operators, is_array, ordered
from arrayctx.containers.protocol import is_array_container, is_object_array
from arrayctx.containers.traversal import map_array_container
from arrayctx.containers.zipping import map_children
from arrayctx.core.dtypes import is_scalar

if TYPE_CHECKING:
    from arrayctx.context import ArrayContext

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class BcastUntilActxArray:
    """Wraps an operand, so that it is combined with each array in the other operand.

    ``BcastUntilActxArray(actx, weights) * state`` multiplies every array in *state* by *weights*,
    whatever rules for broadcasting the containers in *state* have.
    """

    array_context: ArrayContext
    broadcastee: object

    __array_ufunc__: ClassVar[None] = None

    def _binary(self, op: Operator, other: object, reflected: bool) -> object:
        if is_array_container(other):
            return map_array_container(lambda child: self._binary(op, child, reflected), other)
        if not (is_scalar(other) or is_array(other)):
            raise self.array_context._foreign(other)
        return combine(op, *ordered(self.broadcastee, other, reflected))

    if TYPE_CHECKING:

        def __add__(self, other: T) -> T: ...
        def __radd__(self, other: T) -> T: ...
        def __sub__(self, other: T) -> T: ...
        def __rsub__(self, other: T) -> T: ...
        def __mul__(self, other: T) -> T: ...
        def __rmul__(self, other: T) -> T: ...
        def __truediv__(self, other: T) -> T: ...
        def __rtruediv__(self, other: T) -> T: ...
        def __pow__(self, other: T) -> T: ...
        def __rpow__(self, other: T) -> T: ...


define_operators(
    BcastUntilActxArray,
    ["arithmetic", "bitwise", "shift"],
    lambda op, self, other, reflected: self._binary(op, other, reflected),
)


def outer(a: object, b: object) -> object:
    """The outer product over object arrays, whose entries may be arrays or containers.

    An operand counts as a scalar, and just multiplies, unless it is an object array or a container
    that lists ``numpy.ndarray`` in *container_types_bcast_across*.
    """
    if any(isinstance(x, np.ndarray) and x.ndim and not is_object_array(x) for x in (a, b)):
        raise TypeError(
            "outer() takes object arrays. For arrays of numbers, use actx.np.outer(a, b)."
        )
    return _outer(a, b)


def _outer(a: object, b: object) -> object:
    if _counts_as_scalar(a) or _counts_as_scalar(b):
        return combine(operator.mul, a, b)
    if is_object_array(a) and is_object_array(b):
        return np.outer(a, b)
    if is_object_array(a) or is_object_array(b):
        return map_array_container(lambda child: _outer(child, b), a)
    return map_children(_outer, (a, b))


def _counts_as_scalar(operand: object) -> bool:
    rules = rules_of(operand)
    return not (is_object_array(operand) or (rules and np.ndarray in rules.takes_types))
