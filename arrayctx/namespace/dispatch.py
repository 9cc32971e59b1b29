"""Takes a call of an ``actx.np`` function to the context that runs it.

On the way, the call is mapped over the leaves of containers, and a call on plain numbers is
computed on the host. If the shape of the result depends on the data, the size is evaluated first
and the call is repeated with it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Generic, Protocol, TypeVar, cast, overload

import numpy as np

from arrayctx.containers.protocol import is_array_container
from arrayctx.containers.zipping import map_leaves, matching_leaves
from arrayctx.core.dtypes import HostArray, is_scalar, supported_dtype
from arrayctx.core.errors import TracedValueError
from arrayctx.graph import Graph, Node, build
from arrayctx.namespace import joining
from arrayctx.namespace.call import AnyRoutine, HostValue, RoutineCall
from arrayctx.namespace.deferred import DeferredRoutine
from arrayctx.namespace.pointwise import ufunc
from arrayctx.namespace.routine import Routine
from arrayctx.namespace.sizes import SizeNeeded
from arrayctx.namespace.subscripts import CountsNeeded
from arrayctx.targets.interpreter import Interpreter
from arrayctx.typing import Array

R_co = TypeVar("R_co", covariant=True)
N_co = TypeVar("N_co", covariant=True)

#: Runs a call whose operands are not containers, on one context.
Apply = Callable[[RoutineCall], object]

#: Makes a list, a tuple or a named tuple of results.
Collector = Callable[[Iterable[object]], object]

_LEAF_COMBINERS = {name: ufunc(name) for name in ("add", "logical_and")}


class HasApply(Protocol):
    _apply: Apply


class NamespaceFunction(Protocol[R_co]):
    """A function of ``actx.np``, with the parameters of NumPy's."""

    def __call__(self, *args: object, **kwargs: object) -> R_co: ...


class Export(Generic[N_co]):
    """A descriptor that makes a routine an attribute of a namespace.

    On first access it binds the routine to the namespace's context, and stores that function in the
    namespace under each of its aliases.
    """

    def __init__(self, routine: Routine[..., N_co]) -> None:
        self._source: AnyRoutine | DeferredRoutine = routine
        self._names: list[str] = []

    @functools.cached_property
    def routine(self) -> AnyRoutine:
        return self._source.load() if isinstance(self._source, DeferredRoutine) else self._source

    def __set_name__(self, owner: type, name: str) -> None:
        self._names.append(name)

    @overload
    def __get__(self, namespace: None, owner: type) -> Export[N_co]: ...
    @overload
    def __get__(
        self: Export[Sequence[Node]], namespace: HasApply, owner: type
    ) -> NamespaceFunction[Sequence[Array]]: ...
    @overload
    def __get__(self, namespace: HasApply, owner: type) -> NamespaceFunction[Array]: ...
    def __get__(self, namespace: HasApply | None, owner: type) -> object:
        if namespace is None:
            return self
        apply, routine = namespace._apply, self.routine
        shortcut = getattr(getattr(namespace, "_owner", None), "_shortcut", None)

        def function(*args: object, **kwargs: object) -> object:
            if shortcut and not kwargs and (result := shortcut(routine, args)) is not None:
                return result
            return invoke(apply, routine, *args, **kwargs)

        function.__name__ = function.__qualname__ = self._names[0]
        function.__doc__ = routine.build.__doc__
        vars(function)["__signature__"] = routine.plain_signature
        if is_binary_ufunc(routine):
            for name in UFUNC_METHODS:
                vars(function)[name] = functools.partial(_call_method, apply, routine, name)
        if routine.ufunc and routine.is_elementwise:
            vars(function)["at"] = functools.partial(call_at, apply, routine)
        vars(namespace).update(dict.fromkeys(self._names, function))
        return function


UFUNC_METHODS = ("outer", "reduce", "accumulate", "reduceat")


def is_binary_ufunc(routine: AnyRoutine) -> bool:
    """Whether *routine* has the :data:`UFUNC_METHODS`."""
    numpy_function = routine.numpy
    return isinstance(numpy_function, np.ufunc) and (
        numpy_function.nin,
        numpy_function.nout,
        numpy_function.signature,
    ) == (2, 1, None)


def ufunc_method(routine: AnyRoutine, name: str) -> AnyRoutine:
    """The routine for the method *name*, such as ``reduce``, of the ufunc *routine*."""
    from arrayctx.namespace.ufunc_methods import method

    return method(cast("Routine[..., Node]", routine), name)


def _call_method(
    apply: Apply, routine: AnyRoutine, name: str, /, *args: object, **kwargs: object
) -> object:
    return invoke(apply, ufunc_method(routine, name), *args, **kwargs)


def call_at(apply: Apply, routine: AnyRoutine, /, *args: object) -> None:
    """The method ``at`` of a ufunc."""
    from arrayctx.namespace.writing import ufunc_at

    ufunc_at(apply, routine, *args)


def invoke(apply: Apply, routine: AnyRoutine, /, *args: object, **kwargs: object) -> object:
    """Call *routine* on the context that *apply* belongs to, and write to any ``out=`` argument."""
    if len(args) > routine.out_position or (kwargs and ("out" in kwargs or "where" in kwargs)):
        from arrayctx.namespace.writing import invoke_writing

        return invoke_writing(apply, routine, args, kwargs)
    return invoke_pure(apply, routine, *args, **kwargs)


def invoke_pure(apply: Apply, routine: AnyRoutine, /, *args: object, **kwargs: object) -> object:
    """Like :func:`invoke`, but only return the results, and write to no argument."""
    call = RoutineCall.of(routine, args, kwargs, functools.partial(invoke, apply, joining.stack))
    if kwargs or len(args) != len(call.operands) or len(args) < routine.required:
        call.check()
    if not any(map(is_array_container, call.operands)):
        return _on_leaves(apply, call)
    if routine.collapse == "flatten" and call.argument("axis") is None:
        leaves = [leaf for (leaf,) in matching_leaves(call.operands[:1])]
        whole = call.on([_concatenated(apply, leaves), *call.operands[1:]])
        return _run_reduction_hooks(_on_leaves(apply, whole))
    if routine.collapse in _LEAF_COMBINERS:
        results = [_on_leaves(apply, call.on(leaves)) for leaves in matching_leaves(call.operands)]
        combine = functools.partial(invoke, apply, _LEAF_COMBINERS[routine.collapse])
        return _run_reduction_hooks(
            functools.reduce(combine, results)
            if results
            else _on_leaves(apply, call.on([_EMPTY] * 2))
        )
    return map_leaves(lambda *leaves: _on_leaves(apply, call.on(leaves)), call.operands)


_EMPTY = HostValue(np.zeros(0))
#: Functions that convert the result of a full reduction of a container. ``compat`` adds one.
REDUCTION_HOOKS: set[Callable[[object], object]] = set()


def _run_reduction_hooks(result: object) -> object:
    for hook in REDUCTION_HOOKS:
        result = hook(result)
    return result


def _concatenated(apply: Apply, leaves: Sequence[object]) -> object:
    if all(map(is_scalar, leaves)):
        return HostValue(np.array(leaves))
    return invoke(apply, joining.concatenate, leaves, None)


def _on_leaves(apply: Apply, call: RoutineCall) -> object:
    """Run *call*, whose operands are not containers, first evaluating any size that it needs."""
    if call.routine.on_scalars and all(map(is_scalar, call.operands)):
        return map_results(lambda result: result[()], on_host(call))
    try:
        return apply(call)
    except SizeNeeded as need:
        sized = {**call.kwargs, need.keyword: _evaluate_size(apply, call, need.keyword)}
        return apply(replace(call, kwargs=sized))
    except CountsNeeded:
        subscripts = call.operands[1 : None if call.routine.name == "getitem" else -1]
        masks = [each for each in subscripts if getattr(each, "dtype", None) == np.bool_]
        return apply(replace(call, kwargs={"counts": [_count(apply, mask) for mask in masks]}))


def _evaluate_size(apply: Apply, call: RoutineCall, keyword: str) -> int:
    """Evaluate the data-dependent size of the result of *call*."""
    try:
        return int(cast(Array, apply(replace(call, routine=_size_routine(call.routine)))))
    except TracedValueError as error:
        name, remedy = call.routine.name, f"Pass {keyword}=, which NumPy lacks, to fix the shape."
        if name in ("where", "nonzero", "flatnonzero", "argwhere"):
            remedy = (
                "Index with the mask itself, as in x[mask].sum() or "
                "actx.np.at(x)[mask].set(scalar), or use actx.np.where(mask, a, b). Or pass size=, "
                "which NumPy lacks. It pads with the index 0, so a write would also change x[0]."
            )
        raise TracedValueError(
            f"the shape of the result of {name}() depends on values that are not known while "
            f"compiling or mapping. {remedy} If the shape depends only on numbers among the "
            "arguments, name them in static_argnames."
        ) from error


@functools.cache
def _size_routine(routine: AnyRoutine) -> AnyRoutine:
    """A routine with the parameters of *routine*, whose result is the size that it needs."""

    @functools.wraps(routine.build)
    def size(*args: object, **kwargs: object) -> Node:
        try:
            routine.build(*args, **kwargs)
        except SizeNeeded as need:
            return need.size
        raise AssertionError(f"{routine.name}() needs no size")

    return replace(routine, build=size, numpy=None)


UNKNOWN_COUNT = (
    "the shape of x[mask] depends on the values in the mask, which are not known while compiling. "
    "So it can only go into pointwise functions, reductions, and an assignment under the same "
    "mask. For all else keep the shape fixed: write actx.np.where(mask, x, 0) or "
    "actx.np.extract(mask, x, size=n) to read, or actx.np.compress for rows, and "
    "actx.np.where(mask, values, x) or actx.np.at(x)[mask].set(scalar) to write."
)


def _count(apply: Apply, mask: object) -> int:
    """Evaluate how many entries of *mask* are true."""
    from arrayctx.namespace.reductions import count_nonzero

    try:
        return int(cast(Array, invoke(apply, count_nonzero, mask)))
    except TracedValueError as error:
        raise TracedValueError(UNKNOWN_COUNT) from error


def on_host(call: RoutineCall) -> object:
    """Run *call*, whose operands are NumPy arrays and numbers, with NumPy."""
    values = [each.array if isinstance(each, HostValue) else each for each in call.operands]
    numpy_function = call.routine.numpy
    result = NotImplemented if numpy_function is None else call.run(numpy_function, values)
    if result is NotImplemented:
        nodes = call.build(lambda position: build.from_host(cast(HostArray, values[position])))
        computed = iter(Interpreter().run(Graph.of(*list_results(nodes))))
        result = map_results(lambda _: np.array(next(computed)), nodes)

    def checked(value: object) -> HostArray:
        array = np.asarray(value)
        supported_dtype(array.dtype, f"the result of {call.routine.name}()")
        return array

    return map_results(checked, result)


def map_results(convert: Callable[..., object], result: object) -> object:
    """Convert a routine's one result, or each in its list or tuple."""
    if isinstance(result, tuple | list):
        return collector(result)(map(convert, result))
    return convert(result)


def collector(results: Sequence[object]) -> Collector:
    """The function that makes a sequence of the same type as *results* from an iterable."""
    found: Collector = getattr(results, "_make", type(results))
    return found


def list_results(result: object) -> list[Node]:
    """The nodes that a routine returned."""
    return list(result) if isinstance(result, tuple | list) else [cast(Node, result)]
