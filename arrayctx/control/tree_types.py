"""The type of a tree, which a loop's carry must keep and all branches' results must share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from arrayctx.containers.trees import (
    Structure,
    children_of,
    flatten_tree,
    leaf_paths,
    path_step,
    static_parts,
    unflatten_tree,
)
from arrayctx.core.dtypes import PYTHON_TYPES, is_scalar, is_weak, scalar_dtype, supported_dtype
from arrayctx.core.errors import TypeMismatchError
from arrayctx.core.spec import ArraySpec


def spec_of(leaf: object) -> ArraySpec | None:
    """The type of an array or a number. Any other leaf is static, and has none."""
    if is_scalar(leaf):
        return ArraySpec((), scalar_dtype(leaf), weak=is_weak(leaf))
    if isinstance(spec := getattr(leaf, "spec", None), ArraySpec):
        return spec
    shape, dtype = getattr(leaf, "shape", None), getattr(leaf, "dtype", None)
    if isinstance(shape, tuple) and isinstance(dtype, np.dtype):
        return ArraySpec(shape, supported_dtype(dtype))
    return None


def describe(value: object) -> str:
    """The type of a tree or a leaf, for a message."""
    if (children := children_of(value)) is not None:
        kind = type(value).__name__
        if isinstance(value, tuple | list):
            return f"a {kind} of {len(children)}"
        return (
            f"a {kind} with {', '.join(path_step(value, key) for key, _ in children) or 'nothing'}"
        )
    spec = spec_of(value)
    return repr(value) if spec is None else _describe_spec(spec)


def _describe_spec(spec: ArraySpec) -> str:
    return f"a Python {PYTHON_TYPES[spec.dtype.kind].__name__}" if spec.weak else str(spec)


class TreeType:
    """The structure of a tree, and the types of its arrays and numbers.

    A leaf that begins as a Python number widens to the dtype of whatever comes in its place. With
    *widens*, all leaves do. *root* names the tree in paths. *message* is the error for a tree that
    does not fit, with fields for the ``path``, the ``old`` type, the ``new`` one and its
    ``source``.
    """

    def __init__(self, tree: object, root: str, message: str = "", widens: bool = False) -> None:
        self._leaves, self._structure = flatten_tree(tree)
        self._root, self._message = root, message
        specs = {k: spec for k, x in enumerate(self._leaves) if (spec := spec_of(x)) is not None}
        self._places = list(specs)
        #: The arrays and numbers of the first tree, and the types that all trees so far fit.
        self.first, self.specs = [self._leaves[k] for k in specs], list(specs.values())
        self._widens = [widens or spec.weak for spec in self.specs]

    @property
    def paths(self) -> list[str]:
        """How Python would spell each array and number, such as ``carry[0].u``."""
        paths = list(leaf_paths(self._structure, self._root))
        return [paths[k] for k in self._places]

    @property
    def others(self) -> dict[str, object]:
        """The leaves that are neither arrays, numbers nor None, by their paths."""
        pairs = zip(leaf_paths(self._structure, self._root), self._leaves, strict=True)
        return {path: x for path, x in pairs if x is not None and spec_of(x) is None}

    def build(self, values: Iterable[object]) -> object:
        """The tree with these arrays and numbers."""
        leaves = list(self._leaves)
        for place, value in zip(self._places, values, strict=True):
            leaves[place] = value
        return unflatten_tree(self._structure, leaves)

    def admit(self, tree: object, source: str = "") -> list[object]:
        """The arrays and numbers of another *tree*, which must fit. This type may widen for it."""
        found: list[tuple[str, object]] = []
        self._align(self._structure, tree, self._root, source, iter(self._leaves), found)
        for k, (path, leaf) in enumerate(found):
            old, new = self.specs[k], spec_of(leaf)
            joined = None if new is None else _join(old, new, self._widens[k])
            if joined is None:
                raise self._mismatch(path, _describe_spec(old), describe(leaf), source)
            self.specs[k] = joined
        return [leaf for _, leaf in found]

    def _align(
        self,
        expected: Structure | None,
        tree: object,
        path: str,
        source: str,
        leaves: Iterator[object],
        found: list[tuple[str, object]],
    ) -> None:
        """Add the leaves of *tree* to *found*, in the first tree's order."""
        if expected is None:
            if spec_of(old := next(leaves)) is not None:
                found.append((path, tree))
            elif not _same(old, tree):
                raise self._mismatch(path, describe(old), describe(tree), source)
            return
        template, children = expected.template, dict(children_of(tree) or ())
        if type(tree) is not type(template) or children.keys() != set(expected.keys):
            raise self._mismatch(path, describe(template), describe(tree), source)
        statics = static_parts(tree)
        for name, old in static_parts(template).items():
            if not _same(old, statics.get(name)):
                raise self._mismatch(f"{path}.{name}", repr(old), repr(statics.get(name)), source)
        for key, child in zip(expected.keys, expected.children, strict=True):
            self._align(
                child, children[key], path + path_step(template, key), source, leaves, found
            )

    def _mismatch(self, path: str, old: str, new: str, source: str) -> TypeMismatchError:
        return TypeMismatchError(self._message.format(path=path, old=old, new=new, source=source))


def _join(old: ArraySpec, new: ArraySpec, widens: bool) -> ArraySpec | None:
    """The type that holds both *old* and *new*, or None if there is none that is allowed."""
    if old.shape != new.shape:
        return None
    if old.dtype == new.dtype and (new.weak or not old.weak):
        return old
    dtype = np.result_type(
        *(PYTHON_TYPES[x.dtype.kind]() if x.weak else x.dtype for x in (old, new))
    )
    if widens:
        return old._replace(dtype=supported_dtype(dtype), weak=old.weak and new.weak)
    return old if new.weak and dtype == old.dtype else None


def _same(a: object, b: object) -> bool:
    """Whether two static values are interchangeable."""
    if a is b or type(a) is not type(b):
        return a is b
    equal = a == b
    return isinstance(equal, bool | np.bool_) and bool(equal)
