"""NumPy's rules for shapes, axes and broadcasting."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex, TypeAlias, TypeGuard

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
AxesLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None


def is_several(value: object) -> TypeGuard[Sequence[SupportsIndex]]:
    """Whether *value* is a sequence. A 0-d array is not one, although it has ``__iter__``."""
    return isinstance(value, Iterable) and getattr(value, "ndim", None) != 0


def integers(value: ShapeLike) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    if is_several(value):
        return tuple(operator.index(item) for item in value)
    if not isinstance(value, int | SupportsIndex):
        raise TypeError(f"expected an integer or a sequence of integers, not {value!r}")
    return (operator.index(value),)


def as_shape(value: ShapeLike) -> Shape:
    """*value* as the shape of a new array."""
    shape = integers(value)
    if any(length < 0 for length in shape):
        raise ValueError(f"negative dimensions are not allowed, but the shape is {shape}")
    return shape


def one_axis(axis: SupportsIndex, ndim: int) -> int:
    """*axis* as a non-negative number. Raises NumPy's ``AxisError`` if it is out of range."""
    return normalize_axis_index(operator.index(axis), ndim)


def several_axes(axes: AxesLike, ndim: int) -> tuple[int, ...]:
    """Distinct *axes* as non-negative numbers. None stands for all axes."""
    return tuple(range(ndim)) if axes is None else normalize_axis_tuple(integers(axes), ndim)


def removed_axes(axes: AxesLike, ndim: int) -> tuple[int, ...]:
    """The axes that a reduction or a squeeze removes.

    As in NumPy, the axes 0 and -1 of a 0-d array are accepted, and remove nothing.
    """
    return () if ndim == 0 and axes in (0, -1) else several_axes(axes, ndim)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape to which all of *shapes* broadcast."""
    distinct = set(shapes) - {()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    result = [1] * max(map(len, distinct))
    for shape in distinct:
        for axis, length in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = length
            elif length not in (1, result[axis]):
                listed = " ".join(map(str, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether *shape* stretches to exactly *target*."""
    return len(shape) <= len(target) and all(
        length in (1, wanted) for length, wanted in zip(shape[::-1], target[::-1], strict=False)
    )


def resolve_reshape(old: Shape, requested: ShapeLike) -> Shape:
    """The shape that *requested* means for an array of shape *old*, with -1 filled in."""
    new = integers(requested)
    size, known = math.prod(old), math.prod(length for length in new if length >= 0)
    unknown = sum(length < 0 for length in new)
    if unknown > 1:
        raise ValueError(f"can only specify one unknown dimension, but the shape is {new}")
    if (known == 0 or size % known) if unknown else known != size:
        raise ValueError(f"cannot reshape array of size {size} and shape {old} into shape {new}")
    return tuple(length if length >= 0 else size // known for length in new)


def contiguous_strides(shape: Shape) -> tuple[int, ...]:
    """The strides, in entries, of a C-ordered array."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def dot(a: Sequence[int], b: Sequence[int]) -> int:
    """The offset that the index *b* has under the strides *a*."""
    return sum(map(operator.mul, a, b))


def reach(steps: Sequence[int], shape: Shape) -> tuple[int, int]:
    """How far below and above its offset a view of *shape* goes, on an axis with these *steps*."""
    moves = [step * (length - 1) for step, length in zip(steps, shape, strict=True)]
    return -sum(each for each in moves if each < 0), sum(each for each in moves if each > 0)


def require_count(name: str, value: object) -> None:
    """Raise unless *value*, of the option *name*, is a finite number that is not negative."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, but is {value}")
