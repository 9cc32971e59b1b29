"""``actx.compile`` on the lazy contexts: tracing, and the cache of traced programs."""

from __future__ import annotations

import dataclasses
import enum
import threading
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ParamSpec, TypeVar, cast

import numpy as np

from arrayctx.caching import LRUCache, exact_key
from arrayctx.containers.trees import (
    Structure,
    flatten_tree,
    leaf_paths,
    structure_key,
    unflatten_tree,
)
from arrayctx.context import CompiledFunction
from arrayctx.dtypes import FLOAT64, is_scalar, is_weak, scalar_dtype
from arrayctx.errors import ForeignArrayError
from arrayctx.graph import Graph, Input, Node
from arrayctx.graph.primitives import Trace
from arrayctx.lazy.array import DEFERRED, LazyArray
from arrayctx.pipeline import Program
from arrayctx.spec import ArraySpec
from arrayctx.targets.report import ProgramPlan

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext

P = ParamSpec("P")
R = TypeVar("R")

#: How many programs one function keeps. Set ``f.program_cache.capacity`` for another number.
PROGRAMS_PER_FUNCTION = 64

#: Leaves that cannot change between calls, and so are static without being declared.
_IMMUTABLE = (
    str, bytes, type, range, slice, frozenset, enum.Enum, np.dtype,
    types.NoneType, types.EllipsisType, types.FunctionType, types.BuiltinFunctionType,
)  # fmt: skip


class _Tracing(threading.local):
    depth = 0


_tracing = _Tracing()


@dataclass(frozen=True)
class _Number:
    """Describes a number that is passed by value."""

    spec: ArraySpec


_PYTHON_FLOAT = _Number(ArraySpec((), FLOAT64, weak=True))


@dataclass(frozen=True)
class TracedProgram:
    """The program for one kind of arguments, and how its outputs make up the result."""

    program: Program
    structure: Structure | None
    #: For each leaf of the result: the spec of the next output, or else the leaf itself in a list.
    leaves: Sequence[ArraySpec | list[object]]


class TracedFunction(CompiledFunction[P, R]):
    """Traces and compiles its function once for each input descriptor.

    A descriptor has the arguments' tree structure, static values, shapes, dtypes and tags.
    """

    actx: LazyArrayContext

    def __init__(
        self, actx: LazyArrayContext, f: Callable[P, R], static_argnames: str | Iterable[str] = ()
    ) -> None:
        super().__init__(actx, f, static_argnames)
        self.program_cache: LRUCache[Hashable, TracedProgram] = LRUCache(PROGRAMS_PER_FUNCTION)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if _tracing.depth:
            return self.f(*args, **kwargs)
        traced, values = self._lookup(args, kwargs)
        actx, buffers = self.actx, iter(traced.program(values))
        leaves = [
            each[0] if isinstance(each, list) else LazyArray(actx, each, None, next(buffers))
            for each in traced.leaves
        ]
        return cast(R, unflatten_tree(traced.structure, leaves))

    def plan(self, /, *args: P.args, **kwargs: P.kwargs) -> ProgramPlan:
        """What a call with these arguments would run. It is compiled, but not called."""
        return self._lookup(args, kwargs)[0].program.executable.plan()

    def _lookup(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[TracedProgram, list[object]]:
        """The program for these arguments, and the values to call it with."""
        if not (kwargs or self.static_argnames) and (flat := self._describe_flat(args)):
            if (traced := self.program_cache.get(flat[0])) is not None:
                return traced, flat[1]
        arguments = _Arguments(self, args, kwargs)
        traced = self.program_cache.get(arguments.key)
        if traced is None:
            traced = self.program_cache[arguments.key] = self._trace(arguments)
        return traced, arguments.values

    def _describe_flat(self, args: tuple[object, ...]) -> tuple[Hashable, list[object]] | None:
        """A quick way to the key and values, if all arguments are evaluated arrays and floats."""
        key: list[Hashable] = []
        values: list[object] = []
        for arg in args:
            if type(arg) is LazyArray and arg._context is self.actx and arg._buffer is not DEFERRED:
                key.append(arg.spec)
                values.append(arg._buffer)
            elif type(arg) is float:
                key.append(_PYTHON_FLOAT)
                values.append(np.float64(arg))
            else:
                return None
        return tuple(key), values

    def _trace(self, arguments: _Arguments) -> TracedProgram:
        trace = Trace(self.name)
        args, kwargs, inputs = arguments.stand_ins(trace)
        _tracing.depth += 1
        try:
            leaves, structure = flatten_tree(cast(Callable[..., object], self.f)(*args, **kwargs))
            paths = list(leaf_paths(structure, "result"))
            results = [self._result(path, leaf) for path, leaf in zip(paths, leaves, strict=True)]
            names = (
                paths
                if len(set(paths)) == len(paths)
                else [f"{k}: {p}" for k, p in enumerate(paths)]
            )
            outputs = {
                name: node for name, node in zip(names, results, strict=True) if node is not None
            }
            program = self.actx._program(self.f, Graph(outputs), inputs)
        finally:
            _tracing.depth -= 1
            trace.active = False
        kept = [
            [leaf] if node is None else node.spec
            for leaf, node in zip(leaves, results, strict=True)
        ]
        return TracedProgram(program, structure, kept)

    def _result(self, path: str, leaf: object) -> Node | None:
        """The node for a leaf of the result, or None for one that each call returns as it is."""
        if self._is_plain(leaf):
            return None
        return self._own(leaf, f"{path} of {self.name}()", "return").node

    def _is_plain(self, leaf: object) -> bool:
        """Whether *leaf* is a number or an immutable value, and not an array that is one too."""
        return not self.actx.is_array_type(leaf) and (is_scalar(leaf) or _is_immutable(leaf))

    def _own(self, leaf: object, what: str, verb: str) -> LazyArray:
        try:
            return self.actx._thaw(leaf)
        except ForeignArrayError as error:
            raise ForeignArrayError(f"{what}: {error}") from None
        except TypeError:
            static = ", or name the parameter in static_argnames" if verb == "take" else ""
            raise TypeError(
                f"{what} is a {type(leaf).__name__}, which a compiled function cannot {verb}. Use "
                f"tuples, lists and dicts, or make its class an array container{static}."
            ) from None


class _Arguments:
    """The arguments of one call, taken apart."""

    def __init__(
        self,
        function: TracedFunction[P, R],
        args: tuple[object, ...],
        kwargs: Mapping[str, object],
    ) -> None:
        self._function = function
        self._keywords = list(kwargs)
        self._names = [*map(self._name_at, range(len(args))), *kwargs]
        #: For each argument: its leaves and structure. A static argument is one leaf.
        self._trees: list[tuple[list[object], Structure | None]] = []
        self._described: list[list[Hashable]] = []
        for name, arg in zip(self._names, [*args, *kwargs.values()], strict=True):
            if name.partition("[")[0] in function.static_argnames:
                self._trees.append(([arg], None))
                self._described.append([self._static_key(name, arg)])
                continue
            leaves, structure = flatten_tree(arg)
            try:
                leaves = [self._leaf(leaf, name) for leaf in leaves]
            except TypeError:  # Only now is it worth finding the path.
                leaves = list(map(self._leaf, leaves, leaf_paths(structure, name)))
            self._trees.append((leaves, structure))
            self._described.append([_describe(leaf) for leaf in leaves])

        inputs = [
            leaf
            for _, leaf, described in self._leaves()
            if isinstance(described, ArraySpec | _Number)
        ]
        function.actx._evaluate([leaf for leaf in inputs if isinstance(leaf, LazyArray)])
        self.values = [
            leaf._buffer if isinstance(leaf, LazyArray) else _by_value(leaf) for leaf in inputs
        ]
        keys = [
            described[0] if structure is None else (structure_key(structure), *described)
            for (_, structure), described in zip(self._trees, self._described, strict=True)
        ]
        self.key: Hashable = (*keys, *self._keywords)

    def stand_ins(self, trace: Trace) -> tuple[list[object], dict[str, object], list[Input]]:
        """The arguments with a traced array for each input, and those inputs."""
        inputs: dict[Input, None] = {}
        trees = []
        for name, (leaves, structure), described in zip(
            self._names, self._trees, self._described, strict=True
        ):
            replaced = []
            for path, leaf, kind in zip(
                leaf_paths(structure, name), leaves, described, strict=True
            ):
                if isinstance(kind, ArraySpec | _Number):
                    op = Input(path, isinstance(kind, _Number), trace)
                    op = (
                        dataclasses.replace(op, name=f"{path} #{len(inputs)}")
                        if op in inputs
                        else op
                    )
                    inputs[op] = None
                    node = Node(op, (), kind.spec if isinstance(kind, _Number) else kind)
                    leaf = LazyArray(self._function.actx, node.spec, node)  # noqa: PLW2901
                replaced.append(leaf)
            trees.append(unflatten_tree(structure, replaced))
        positional = len(trees) - len(self._keywords)
        return (
            trees[:positional],
            dict(zip(self._keywords, trees[positional:], strict=True)),
            list(inputs),
        )

    def _leaves(self) -> Iterable[tuple[str, object, Hashable]]:
        for name, (leaves, _), described in zip(
            self._names, self._trees, self._described, strict=True
        ):
            yield from ((name, *pair) for pair in zip(leaves, described, strict=True))

    def _name_at(self, position: int) -> str:
        for offset, parameter in enumerate(self._function._parameters):
            if parameter.kind is parameter.VAR_POSITIONAL:
                return f"{parameter.name}[{position - offset}]"
            if offset == position:
                return parameter.name
        return f"args[{position}]"

    def _leaf(self, leaf: object, path: str) -> object:
        if isinstance(leaf, np.ndarray) and leaf.ndim == 0:
            return leaf[()]
        if self._function._is_plain(leaf):
            return leaf
        return self._function._own(leaf, f"the argument {path} of {self._function.name}()", "take")

    def _static_key(self, name: str, value: object) -> Hashable:
        try:
            return "static", exact_key(value)
        except TypeError as error:
            raise TypeError(
                f"the static argument {name} of {self._function.name}() must be hashable, but is "
                f"not ({error})"
            ) from None


def _is_immutable(leaf: object) -> bool:
    if isinstance(leaf, _IMMUTABLE):
        return True
    if not (dataclasses.is_dataclass(leaf) and getattr(leaf, "__dataclass_params__").frozen):  # noqa: B009
        return False
    fields = [getattr(leaf, field.name) for field in dataclasses.fields(leaf)]
    return all(is_scalar(each) or _is_immutable(each) for each in flatten_tree(fields)[0])


def _describe(leaf: object) -> Hashable:
    if isinstance(leaf, LazyArray):
        return leaf.spec
    if is_scalar(leaf) and not isinstance(leaf, enum.Enum):
        return _Number(ArraySpec((), scalar_dtype(leaf), weak=is_weak(leaf)))
    return "static", exact_key(leaf)


def _by_value(leaf: object) -> np.generic:
    assert is_scalar(leaf)
    return scalar_dtype(leaf).type(leaf)
