"""Defines Python's operators on a container class, so that they act on its children."""

from __future__ import annotations

import functools
import numbers
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from arrayctx.containers.contexts import (
    get_container_context_opt,
    get_container_context_recursively_opt,
)
from arrayctx.containers.operators import Operator, combine, define_operators, is_array, ordered
from arrayctx.containers.protocol import is_object_array
from arrayctx.containers.traversal import map_array_container
from arrayctx.containers.zipping import map_children, matching_leaves
from arrayctx.core.errors import MixedContextsError

T = TypeVar("T")


def with_container_arithmetic(
    *,
    bcasts_across_obj_array: bool,
    rel_comparison: bool,
    eq_comparison: bool | None = None,
    number_bcasts_across: bool = True,
    container_types_bcast_across: Iterable[type] = (),
    arithmetic: bool = True,
    matmul: bool = False,
    bitwise: bool = False,
    shift: bool = False,
    bcast_numpy_array: bool = False,
    _cls_has_array_context_attr: bool | None = None,
    _bcast_actx_array_type: bool | None = None,
) -> Callable[[type[T]], type[T]]:
    """Return a class decorator that gives a container operators, which act on its children.

    Two containers of the same class combine child by child. The options say which operators are
    defined, and which other operands are broadcast, that is, combined with each child.

    :param bcasts_across_obj_array: whether ``container * object_array`` is an object array, of the
        container combined with each entry.
    :param bcast_numpy_array: whether that also holds for NumPy arrays of numbers.
    :param number_bcasts_across: whether a number or a 0-d array combines with each child.
    :param container_types_bcast_across: other types that combine with each child. Here
        ``numpy.ndarray`` means object arrays.
    :param rel_comparison: whether to define ``<``, ``<=``, ``>`` and ``>=``.
    :param eq_comparison: whether ``==`` and ``!=`` act on the children. If not, they test identity.
    :param arithmetic: whether to define ``+ - * / // % **``, ``divmod``, ``abs`` and the signs.
    :param matmul: whether to define ``@``.
    :param bitwise: whether to define ``&``, ``|``, ``^`` and ``~``.
    :param shift: whether to define ``<<`` and ``>>``.
    :param _cls_has_array_context_attr: whether two operands must have the same ``array_context``.
    :param _bcast_actx_array_type: whether any array of that context combines with each child.
    """
    listed = tuple(container_types_bcast_across)
    if eq_comparison is None and not rel_comparison:
        raise TypeError("with rel_comparison=False, pass eq_comparison=True or False as well")
    if bcast_numpy_array and not bcasts_across_obj_array:
        raise TypeError("bcast_numpy_array=True needs bcasts_across_obj_array=True")
    if bcasts_across_obj_array and np.ndarray in listed:
        raise ValueError(
            "an object array goes either around the container or into it: pass "
            "bcasts_across_obj_array=False, or take numpy.ndarray out of "
            "container_types_bcast_across"
        )
    kinds = {
        "arithmetic": arithmetic,
        "matmul": matmul,
        "bitwise": bitwise,
        "shift": shift,
        "eq_comparison": eq_comparison is None or eq_comparison,
        "rel_comparison": rel_comparison,
    }
    has_context = bool(_cls_has_array_context_attr)
    rules = Rules(
        checks_context=has_context,
        enters_object_arrays=bcasts_across_obj_array,
        enters_numeric_arrays=bcast_numpy_array,
        takes_numbers=number_bcasts_across,
        takes_context_arrays=(
            has_context and number_bcasts_across
            if _bcast_actx_array_type is None
            else _bcast_actx_array_type
        ),
        takes_types=listed,
    )

    def decorate(cls: type[T]) -> type[T]:
        if _cls_has_array_context_attr is None and hasattr(cls, "array_context"):
            raise TypeError(
                f"{cls.__name__} has an array_context: pass _cls_has_array_context_attr=True to "
                "have operators check it, or False"
            )
        if getattr(cls, "__array_ufunc__", NotImplemented) is NotImplemented:
            warnings.warn(
                f"{cls.__name__} does not set __array_ufunc__ = None, so a NumPy operand on the "
                "left will bypass its operators",
                stacklevel=2,
            )
        define_operators(cls, [kind for kind in kinds if kinds[kind]], rules.binary, _unary)
        if not kinds["eq_comparison"]:
            for name in ("__eq__", "__ne__", "__hash__"):
                setattr(cls, name, getattr(object, name))
        rules_of.register(cls, lambda _: rules)
        return cls

    return decorate


@functools.singledispatch
def rules_of(container: object) -> Rules | None:
    """The rules of *container*, if :func:`with_container_arithmetic` gave it any."""
    return None


@dataclass(frozen=True)
class Rules:
    """How the containers of one class combine with an operand of another type."""

    checks_context: bool
    #: Whether the container is combined with each entry of such a NumPy array.
    enters_object_arrays: bool
    enters_numeric_arrays: bool
    #: Which operands are combined with each child of the container.
    takes_numbers: bool
    takes_context_arrays: bool
    takes_types: tuple[type, ...]

    def binary(self, op: Operator, container: object, other: object, reflected: bool) -> object:
        """Run the operator *op* of *container*, which is the right operand if *reflected*."""
        if type(other) is type(container):
            return self._pair(op, *ordered(container, other, reflected))
        if isinstance(other, np.ndarray) and self._enters(other):
            result = np.empty(other.shape, object)
            for index, entry in np.ndenumerate(other):
                result[index] = combine(op, *ordered(container, entry, reflected))
            return result
        if not self._takes(container, other):
            return NotImplemented
        return map_array_container(
            lambda child: combine(op, *ordered(child, other, reflected)), container
        )

    def _pair(self, op: Operator, a: object, b: object) -> object:
        if self.checks_context:
            _require_same_context(a, b)
        try:
            return map_children(functools.partial(combine, op), (a, b))
        except MixedContextsError:
            raise
        except (TypeError, ValueError):
            matching_leaves((a, b))  # If the structures differ, this raises with the full path.
            raise

    def _enters(self, other: np.ndarray) -> bool:
        if is_object_array(other):
            return self.enters_object_arrays
        return self.enters_numeric_arrays and other.ndim > 0

    def _takes(self, container: object, other: object) -> bool:
        # Inside compile() a number is a 0-d array, and must do whatever it did outside.
        number = isinstance(other, numbers.Number) or (is_array(other) and other.shape == ())
        listed = isinstance(other, self.takes_types)
        if self.takes_context_arrays and (number or listed or is_array(other)):
            actx = get_container_context_recursively_opt(container)
            if actx is None:
                raise ValueError(
                    f"this {type(container).__name__} has no array context. If it is frozen, "
                    "call actx.thaw(x) to compute with it."
                )
            if actx.is_array_type(other):
                return True
        if number and self.takes_numbers:
            return True
        if listed and isinstance(other, np.ndarray) and not is_object_array(other):
            warnings.warn(
                f"a NumPy array of {other.dtype} meets each child of a {type(container).__name__}, "
                "but numpy.ndarray in container_types_bcast_across stands for object arrays",
                stacklevel=4,
            )
        return listed


def _unary(op: Operator, container: object) -> object:
    return map_array_container(functools.partial(combine, op), container)


def _require_same_context(a: object, b: object) -> None:
    first, second = get_container_context_opt(a), get_container_context_opt(b)
    if first is not second:
        why = "one is frozen" if first is None or second is None else f"{first} and {second}"
        raise MixedContextsError(
            f"the array contexts of two {type(a).__name__} operands differ: {why}. Bring both "
            "into one with actx.thaw()."
        )
