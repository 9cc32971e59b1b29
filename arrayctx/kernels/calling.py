"""``actx.call_loopy``: from a kernel and named arguments to a call in the graph."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Protocol, SupportsIndex, cast

import loopy as lp

from arrayctx.core.dtypes import DType, HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node
from arrayctx.graph.build import calls
from arrayctx.graph.primitives import Callee
from arrayctx.kernels.binding import bind, declared_dtype, size_parameters, with_dtypes
from arrayctx.kernels.callee import LoopyCallee
from arrayctx.namespace.dispatch import invoke
from arrayctx.namespace.names import Namespace
from arrayctx.namespace.routine import routine
from arrayctx.typing import Array
from arrayctx.util.caching import LRUCache

#: For each kind of dtype, the kinds of numbers that would lose something in a cast to it.
_WIDER_KINDS = {"i": "fc", "u": "fc", "f": "c"}


class KernelContext(Protocol):
    """The part of an array context that runs kernels."""

    @property
    def np(self) -> Namespace: ...
    @property
    def permits_inplace_modification(self) -> bool: ...
    def thaw(self, array: Array) -> Array: ...
    def call_loopy(self, t_unit: lp.TranslationUnit, /, **kwargs: object) -> dict[str, Array]: ...
    def transform_loopy_program(self, t_unit: lp.TranslationUnit) -> lp.TranslationUnit: ...


@routine(lambda callee, *operands: callee.on_host(*operands))
def _call(callee: Callee, *operands: Node) -> tuple[Node, ...]:
    return calls.call(callee, operands)


class UserKernels:
    """Calls kernels for one context, and remembers how that context has transformed each."""

    def __init__(self) -> None:
        self._transformed: LRUCache[lp.TranslationUnit, lp.TranslationUnit] = LRUCache(1024)

    def transformed(self, actx: KernelContext, t_unit: lp.TranslationUnit) -> lp.TranslationUnit:
        if t_unit not in self._transformed:
            self._transformed[t_unit] = actx.transform_loopy_program(t_unit)
        return self._transformed[t_unit]

    def call(
        self, actx: KernelContext, t_unit: lp.TranslationUnit, kwargs: Mapping[str, object]
    ) -> dict[str, Array]:
        if not isinstance(t_unit, lp.TranslationUnit):
            raise TypeError(
                f"expected a kernel from make_loopy_program(), not a {type(t_unit).__name__}"
            )
        t_unit = self.transformed(actx, t_unit)
        kernel, size_names = t_unit.default_entrypoint, _size_parameters(t_unit)
        if unknown := kwargs.keys() - kernel.arg_dict.keys():
            raise TypeError(
                f"{kernel.name} has no arguments {sorted(unknown)}, only {list(kernel.arg_dict)}"
            )
        needed = {arg.name for arg in kernel.args if arg.is_input} - size_names
        if missing := needed - kwargs.keys():
            raise TypeError(f"{kernel.name} needs the arguments {sorted(missing)}")

        sizes = {name: _size(kernel, name, kwargs[name]) for name in size_names & kwargs.keys()}
        arrays = {
            name: _operand(actx.np, kernel, name, kwargs[name])
            for name in sorted(kwargs.keys() - size_names)
        }
        specs = {name: ArraySpec(each.shape, each.dtype) for name, each in arrays.items()}
        callee = loopy_callee(t_unit, specs, sizes)
        made = cast(tuple[Array, ...], invoke(actx.np._apply, _call, callee, *arrays.values()))
        results = dict(zip(callee.binding.results, made, strict=True))
        if actx.permits_inplace_modification:  # An output that was passed in is written to.
            for name in results.keys() & kwargs.keys():
                passed = actx.thaw(arrays[name])  # A frozen array stays as it is.
                cast(HostArray, passed)[...] = cast(HostArray, results[name])
                results[name] = passed
        return results


def loopy_callee(
    t_unit: lp.TranslationUnit, operands: Mapping[str, ArraySpec], sizes: Mapping[str, int]
) -> LoopyCallee:
    """*t_unit* for operands of these shapes and dtypes. Equal requests give one object."""
    return _callee(t_unit, tuple(operands.items()), frozenset(sizes.items()))


def _size(kernel: lp.LoopKernel, name: str, value: object) -> int:
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} of {kernel.name} is a size, and must be an integer, not {value!r}")
    return operator.index(value)


def _operand(xp: Namespace, kernel: lp.LoopKernel, name: str, value: object) -> Array:
    declared = declared_dtype(kernel, name)
    if isinstance(kernel.arg_dict[name], lp.ValueArg):
        given = xp.asarray(value).dtype
        if declared is not None and given.kind in _WIDER_KINDS.get(declared.kind, ""):
            raise TypeError(f"{name} of {kernel.name} must have dtype {declared}, not {given}")
        return xp.asarray(value, declared)
    # Unlike asarray, squeezing no axis refuses arrays of other contexts.
    array = xp.squeeze(value, ())
    if declared is not None and declared != array.dtype:
        raise TypeError(f"{name} of {kernel.name} must have dtype {declared}, not {array.dtype}")
    return array


@functools.lru_cache(maxsize=1024)
def _size_parameters(t_unit: lp.TranslationUnit) -> frozenset[str]:
    return size_parameters(t_unit.default_entrypoint)


@functools.lru_cache(maxsize=1024)
def _typed(t_unit: lp.TranslationUnit, dtypes: tuple[tuple[str, DType], ...]) -> lp.TranslationUnit:
    return with_dtypes(t_unit, dict(dtypes))


@functools.lru_cache(maxsize=4096)
def _callee(
    t_unit: lp.TranslationUnit,
    operands: tuple[tuple[str, ArraySpec], ...],
    sizes: frozenset[tuple[str, int]],
) -> LoopyCallee:
    typed = _typed(t_unit, tuple((name, spec.dtype) for name, spec in operands))
    return LoopyCallee(bind(typed, dict(operands), dict(sizes)))
