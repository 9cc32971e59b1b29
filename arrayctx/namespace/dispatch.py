"""Takes a call of ``actx.np`` through containers and plain numbers down to the context."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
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
from arrayctx.namespace.subscripts import CountsNeeded
from arrayctx.targets.interpreter import Interpreter
from arrayctx.typing import Array

R_co = TypeVar("R_co", covariant=True)
N_co = TypeVar("N_co", covariant=True)

#: Runs a call whose operands are not containers, on one context.
Apply = Callable[[RoutineCall], object]

_COLLAPSERS = {name: ufunc(name) for name in ("add", "logical_and")}


class HasApply(Protocol):
    _apply: Apply


class NamespaceFunction(Protocol[R_co]):
    """A function of ``actx.np``, with the parameters of NumPy's."""

    def __call__(self, *args: object, **kwargs: object) -> R_co: ...


class Export(Generic[N_co]):
    """A routine as an attribute of a namespace."""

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

        def function(*args: object, **kwargs: object) -> object:
            return invoke(apply, routine, *args, **kwargs)

        function.__name__ = function.__qualname__ = self._names[0]
        function.__doc__ = routine.build.__doc__
        vars(function)["__signature__"] = inspect.Signature(
            [p.replace(annotation=p.empty) for p in routine.signature.parameters.values()]
        )
        vars(namespace).update(dict.fromkeys(self._names, function))
        return function


def invoke(apply: Apply, routine: AnyRoutine, /, *args: object, **kwargs: object) -> object:
    """Call *routine* on the context that *apply* stands for."""
    call = RoutineCall.of(routine, args, kwargs, functools.partial(invoke, apply, joining.stack))
    if kwargs or len(args) != len(call.operands) or len(args) < routine.required:
        call.check()
    if not any(map(is_array_container, call.operands)):
        return _on_leaves(apply, call)
    if routine.collapse == "flatten" and call.argument("axis") is None:
        leaves = [leaf for (leaf,) in matching_leaves(call.operands[:1])]
        whole = call.on([_end_to_end(apply, leaves), *call.operands[1:]])
        return _collapsed(_on_leaves(apply, whole))
    if routine.collapse in _COLLAPSERS:
        results = [_on_leaves(apply, call.on(leaves)) for leaves in matching_leaves(call.operands)]
        combine = functools.partial(invoke, apply, _COLLAPSERS[routine.collapse])
        return _collapsed(
            functools.reduce(combine, results)
            if results
            else _on_leaves(apply, call.on([_NOTHING] * 2))
        )
    return map_leaves(lambda *leaves: _on_leaves(apply, call.on(leaves)), call.operands)


_NOTHING = HostValue(np.zeros(0))
#: Each may convert the result of a full reduction of a container. The alias adds one.
REDUCTION_HOOKS: set[Callable[[object], object]] = set()


def _collapsed(result: object) -> object:
    for hook in REDUCTION_HOOKS:
        result = hook(result)
    return result


def _end_to_end(apply: Apply, leaves: Sequence[object]) -> object:
    if all(map(is_scalar, leaves)):
        return HostValue(np.array(leaves))
    return invoke(apply, joining.concatenate, leaves, None)


def _on_leaves(apply: Apply, call: RoutineCall) -> object:
    if call.routine.on_scalars and all(map(is_scalar, call.operands)):
        return map_results(lambda result: result[()], on_host(call))
    try:
        return apply(call)
    except CountsNeeded:
        subscripts = call.operands[1 : None if call.routine.name == "getitem" else -1]
        masks = [each for each in subscripts if getattr(each, "dtype", None) == np.bool_]
        return apply(
            RoutineCall(
                call.routine,
                call.operands,
                call.args,
                {"counts": [_count(apply, m) for m in masks]},
            )
        )


def _count(apply: Apply, mask: object) -> int:
    from arrayctx.namespace.reductions import count_nonzero

    try:
        return int(cast(Array, invoke(apply, count_nonzero, mask)))
    except TracedValueError as error:
        raise TracedValueError(
            "the shape of x[mask] depends on the values in the mask, which are not known while "
            "compiling. Keep the shape fixed: write actx.np.where(mask, x, 0) to read, and "
            "actx.np.where(mask, values, x) or actx.np.at(x)[mask].set(scalar) to write."
        ) from error


def on_host(call: RoutineCall) -> object:
    """Run *call*, whose operands are NumPy arrays and numbers, with NumPy."""
    values = [each.array if isinstance(each, HostValue) else each for each in call.operands]
    if call.routine.numpy is not None:
        result = call.run(call.routine.numpy, values)
    else:
        nodes = call.build(lambda position: build.from_host(cast(HostArray, values[position])))
        result = map_results(lambda node: np.array(Interpreter().run(Graph.of(node))[0]), nodes)

    def checked(value: object) -> HostArray:
        array = np.asarray(value)
        supported_dtype(array.dtype, f"the result of {call.routine.name}()")
        return array

    return map_results(checked, result)


def map_results(convert: Callable[..., object], result: object) -> object:
    """Convert a routine's one result, or each in its list or tuple."""
    return (
        type(result)(map(convert, result)) if isinstance(result, tuple | list) else convert(result)
    )


def list_results(result: object) -> list[Node]:
    """The nodes that a routine returned."""
    return list(result) if isinstance(result, tuple | list) else [cast(Node, result)]
