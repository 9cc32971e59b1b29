"""Python's operators by kind, and how they apply to the children of containers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeGuard

import numpy as np

from arrayctx.containers.protocol import is_array_container, is_object_array
from arrayctx.containers.zipping import map_children
from arrayctx.typing import Array

Operator: TypeAlias = Callable[..., object]

#: The names of the special methods, without their underscores.
BINARY = {
    "arithmetic": ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "divmod"],
    "matmul": ["matmul"],
    "bitwise": ["and", "or", "xor"],
    "shift": ["lshift", "rshift"],
    "eq_comparison": ["eq", "ne"],
    "rel_comparison": ["lt", "le", "gt", "ge"],
}
UNARY = {"arithmetic": ["pos", "neg", "abs"], "bitwise": ["invert"]}


def define_operators(
    cls: type,
    kinds: Iterable[str],
    binary: Callable[..., object],
    unary: Callable[..., object] | None = None,
) -> None:
    """Give *cls* the operators of *kinds*, in place of any that it has.

    They call ``binary(op, self, other, reflected)`` and ``unary(op, self)``.
    """

    def define(name: str, method: Callable[..., object]) -> None:
        method.__name__, method.__qualname__ = f"__{name}__", f"{cls.__qualname__}.__{name}__"
        setattr(cls, method.__name__, method)

    def of_two(op: Operator, reflected: bool) -> Callable[[object, object], object]:
        return lambda self, other: binary(op, self, other, reflected)

    def of_one(op: Operator, apply: Callable[..., object]) -> Callable[[object], object]:
        return lambda self: apply(op, self)

    for kind in kinds:
        for name in BINARY[kind]:
            define(name, of_two(_operator(name), reflected=False))
            if not kind.endswith("comparison"):  # Python reflects those by itself.
                define(f"r{name}", of_two(_operator(name), reflected=True))
        if unary is not None:
            for name in UNARY.get(kind, ()):
                define(name, of_one(_operator(name), unary))


def _operator(name: str) -> Operator:
    return divmod if name == "divmod" else getattr(operator, f"__{name}__")


def ordered(own: object, other: object, reflected: bool) -> tuple[object, object]:
    """The operands of a special method, from left to right."""
    return (other, own) if reflected else (own, other)


def combine(op: Operator, *operands: object) -> object:
    """Compute ``op(*operands)``, entry by entry where an operand is an object array.

    NumPy's own loop over objects would take ``bool()`` of each comparison, and would try to convert
    an array on a device.
    """
    objects = [each for each in operands if is_object_array(each)]
    if not objects or op is operator.matmul:
        return op(*operands)
    if any(is_array_container(each) and not is_object_array(each) for each in operands):
        return op(*operands)  # The other container's rules decide.
    if (
        len(objects) == 2
        and objects[0].shape != objects[1].shape
        and max(x.ndim for x in objects) > 1
    ):
        operands = np.broadcast_arrays(*objects)
    return map_children(lambda *entries: combine(op, *entries), operands)


def is_array(value: object) -> TypeGuard[Array]:
    """Whether *value* is an array of numbers, of any context."""
    return hasattr(type(value), "__array_priority__") and not is_array_container(value)
