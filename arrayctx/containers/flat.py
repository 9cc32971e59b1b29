"""Packs the arrays of a container into one vector and back, as solvers such as SciPy's need."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar, cast, overload

from arrayctx.containers.traversal import rec_map_array_container
from arrayctx.containers.trees import Structure, flatten_tree, leaf_paths, unflatten_tree
from arrayctx.core.dtypes import DType, is_scalar, scalar_dtype
from arrayctx.core.shapes import Shape
from arrayctx.typing import Array

if TYPE_CHECKING:
    from arrayctx.context import ArrayContext

T = TypeVar("T")


@overload
def flatten(ary: object, actx: ArrayContext, *, leaf_class: None = None) -> Array: ...
@overload
def flatten(ary: object, actx: ArrayContext, *, leaf_class: type) -> object: ...
def flatten(ary: object, actx: ArrayContext, *, leaf_class: type | None = None) -> object:
    """Concatenate the entries of all arrays in the container *ary* into one vector of *actx*.

    The arrays must have one dtype. With *leaf_class*, each object of exactly that type becomes a
    vector, and the containers around those objects stay.
    """
    if leaf_class is not None:
        return rec_map_array_container(
            lambda each: flatten(each, actx) if type(each) is leaf_class else each, ary, leaf_class
        )
    leaves, structure = flatten_tree(ary)
    _common_dtype(leaves, structure)
    vectors = [actx.np.ravel(actx.np.asarray(x) if is_scalar(x) else x) for x in leaves]
    if len(vectors) == 1:
        return vectors[0]
    return actx.np.concatenate(vectors) if vectors else actx.np.zeros(0)


def flat_size_and_dtype(ary: object) -> tuple[int, DType | None]:
    """The length and dtype of ``flatten(ary, actx)``. The dtype is None if there is no leaf."""
    leaves, structure = flatten_tree(ary)
    return sum(math.prod(_shape(leaf)) for leaf in leaves), _common_dtype(leaves, structure)


def unflatten(template: T, ary: Array, actx: ArrayContext, *, strict: bool = True) -> T:
    """Cut the vector *ary* into a container with the structure and shapes of *template*.

    This is the inverse of :func:`flatten`. If *strict*, each new array must have the dtype and the
    strides of the one in *template*.
    """
    if not actx.is_array_type(ary):
        raise actx._foreign(ary)
    leaves, structure = flatten_tree(template)
    bounds = [0, *itertools.accumulate(math.prod(_shape(leaf)) for leaf in leaves)]
    if ary.shape != (bounds[-1],):
        raise ValueError(
            f"the template takes a vector of {bounds[-1]} entries, not an array of shape "
            f"{ary.shape}"
        )
    vector = actx.thaw(ary)
    pieces = [
        vector[start:stop].reshape(_shape(leaf))
        for leaf, (start, stop) in zip(leaves, itertools.pairwise(bounds), strict=True)
    ]
    if strict:
        for path, old, new in zip(leaf_paths(structure, "template"), leaves, pieces, strict=True):
            _require_alike(path, old, new)
    return cast(T, unflatten_tree(structure, pieces))


def _require_alike(path: str, old: object, new: Array) -> None:
    remedy = "Pass strict=False to allow that."
    if _dtype(old) != new.dtype:
        raise ValueError(
            f"{path} has dtype {_dtype(old)}, but the vector has {new.dtype}. {remedy}"
        )
    before, after = getattr(old, "strides", ()), getattr(new, "strides", ())
    if new.size and any(
        n > 1 and a != b for n, a, b in zip(new.shape, before, after, strict=False)
    ):
        raise ValueError(f"{path} has strides {before}, but would get {after}. {remedy}")


def _common_dtype(leaves: Sequence[object], structure: Structure | None) -> DType | None:
    dtypes = [_dtype(leaf) for leaf in leaves]
    if len(set(dtypes)) > 1:
        paths = dict(zip(dtypes, leaf_paths(structure, "ary"), strict=True))
        found = ", ".join(f"{path} is {dtype}" for dtype, path in paths.items())
        raise ValueError(f"one vector cannot hold leaves of different dtypes: {found}")
    return dtypes[0] if dtypes else None


def _shape(leaf: object) -> Shape:
    return () if is_scalar(leaf) else _array(leaf).shape


def _dtype(leaf: object) -> DType:
    return scalar_dtype(leaf) if is_scalar(leaf) else _array(leaf).dtype


def _array(leaf: object) -> Array:
    if not hasattr(leaf, "dtype"):
        raise TypeError(f"a flat vector holds only arrays and numbers, not a {type(leaf).__name__}")
    return cast(Array, leaf)
