"""A Python function that a program calls on NumPy arrays, for ``host_call``."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from arrayctx.containers.trees import attached
from arrayctx.control.tree_types import TreeType
from arrayctx.core.dtypes import BOOL, PYTHON_TYPES, HostArray, is_scalar
from arrayctx.core.errors import TypeMismatchError
from arrayctx.core.spec import ArraySpec
from arrayctx.graph.primitives import Callee
from arrayctx.util.signatures import name_of

#: Passes from each host call to the next. It is true once a fault has been found.
TOKEN = ArraySpec((), BOOL)


class HostFunction(Callee):
    """A call of *f* with arguments like *args*, whose result has the types of *like*.

    Its first operand and its first result are tokens. After a fault, *f* is not called.
    """

    has_effects = True
    description = "a Python function on the host"

    def __init__(self, f: Callable[..., object], like: object, args: object) -> None:
        self._f, self._has_results = f, like is not None
        self.name = name_of(f)
        name = self.name.replace("{", "{{").replace("}", "}}")
        message = f"host_call: {name}() returned {{new}} for {{path}}, where like has {{old}}"
        # Only the types are kept, and no array or context.
        given, wanted = (
            TreeType(attached(args, None), "args"),
            TreeType(attached(like, None), "like"),
        )
        self.operands = (TOKEN, *(ArraySpec(x.shape, x.dtype, weak=x.weak) for x in given.specs))
        self.results = (TOKEN, *(ArraySpec(x.shape, x.dtype) for x in wanted.specs))
        self._args = TreeType(given.build(_blanks(self.operands[1:])), "args")
        self._like = wanted.build(_blanks(self.results[1:]))
        self._message = message

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        has_failed, *arrays = operands
        if has_failed:
            return np.array(True), *(np.zeros(x.shape, x.dtype) for x in self.results[1:])
        return np.array(False), *self.run(arrays)

    def run(self, arrays: Sequence[HostArray]) -> list[HostArray]:
        """Call the function on copies of *arrays*, and return the arrays of its result."""
        pairs = zip(arrays, self.operands[1:], strict=True)
        args = self._args.build(x.item() if spec.weak else np.array(x) for x, spec in pairs)
        assert isinstance(args, tuple)
        result = self._f(*args)
        if not self._has_results:
            return []
        like = TreeType(self._like, "result", self._message, widens=True)
        values = like.admit(_with_sequences_like(result, self._like))
        return list(map(self._converted, values, self.results[1:], like.paths))

    def _converted(self, value: object, spec: ArraySpec, path: str) -> HostArray:
        array = np.asarray(value)
        is_integer = type(value) is int and PYTHON_TYPES[spec.dtype.kind] is int
        if not (is_integer or np.can_cast(array.dtype, spec.dtype, "same_kind")):
            new = ArraySpec(array.shape, array.dtype)
            raise TypeMismatchError(self._message.format(path=path, old=spec, new=new))
        return np.array(value, spec.dtype, order="C")


def _with_sequences_like(result: object, like: object) -> object:
    """*result*, with the kinds of sequence that *like* has, and arrays for lists of numbers.

    NumPy's and SciPy's functions return named tuples and lists where their manuals say "tuple".
    """
    if isinstance(result, dict) and isinstance(like, dict) and result.keys() == like.keys():
        return like | {key: _with_sequences_like(result[key], each) for key, each in like.items()}
    if not isinstance(result, tuple | list):
        return result
    if isinstance(like, np.ndarray) and like.dtype != object and all(map(is_scalar, result)):
        return np.array(result)
    if isinstance(like, tuple | list) and len(like) == len(result):
        return getattr(like, "_make", type(like))(map(_with_sequences_like, result, like))
    return result


def _blanks(specs: Sequence[ArraySpec]) -> list[HostArray]:
    """Arrays of these types that take no memory."""
    return [np.broadcast_to(spec.dtype.type(0), spec.shape) for spec in specs]
