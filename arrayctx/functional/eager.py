"""The lazy context that stands in for an eager one while a function is traced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from arrayctx.containers.trees import map_all_leaves
from arrayctx.context import ArrayContext
from arrayctx.control.flow import EagerControlFlow, LoopCall
from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.context import LazyArrayContext
from arrayctx.lazy.control import TracedControlFlow
from arrayctx.lazy.mutable.control import MutableControlFlow
from arrayctx.lazy.numbers import LazyNumber
from arrayctx.namespace.standard import Device
from arrayctx.transforms.basics import is_inexact
from arrayctx.typing import Array

if TYPE_CHECKING:
    from loopy import TranslationUnit


class EagerTracer(LazyArrayContext):
    """A lazy context that computes on the device of an eager *owner*.

    The owner's arrays are its frozen arrays.
    """

    array_types = (LazyArray,)
    _lends_to_numpy = True
    # The owner's arrays raise these if they are indexed by one that has no value yet.
    _untraceable = TypeError, IndexError

    def __init__(self, owner: ArrayContext) -> None:
        super().__init__(
            owner._tracer_target(),
            None,
            {"host_work": 0, "mutable": owner.permits_inplace_modification},
        )
        self._owner = owner

    @property
    def device_name(self) -> str:
        return self._owner.device_name

    @property
    def _device(self) -> Device:
        return self._owner._device

    def transform_loopy_program(self, t_unit: TranslationUnit) -> TranslationUnit:
        return self._owner.transform_loopy_program(t_unit)

    def owns(self, value: object) -> bool:
        return isinstance(value, LazyArray) and value._context is self

    def settled(self, tree: object) -> object:
        """*tree* with arrays of the owner in place of this context's, from one program."""

        def convert(leaves: list[object]) -> list[object]:
            own = [x for x in leaves if self.owns(x)]
            new = dict(zip(map(id, own), self._freeze(own), strict=True))
            return [self._as_result(x, new[id(x)]) if id(x) in new else x for x in leaves]

        return map_all_leaves(convert, tree)

    def as_indices(self, node: Node) -> Array:
        """An array for *node*. Known integers become the owner's, so they can index its arrays."""
        if node.trace is not None or is_inexact(node):
            return cast(Array, self._deferred(node))
        with self._owner._as_itself():
            return cast(Array, self.settled(self._deferred(node)))

    def _as_result(self, array: object, frozen: object) -> object:
        return (
            array.item()
            if isinstance(array, LazyNumber) and array.spec.weak
            else self._owner.thaw(frozen)
        )

    @property
    def _control(self) -> TracedControlFlow:
        return _TracedOrEager(self)

    def _can_write_back(self, array: object) -> bool:
        if isinstance(array, np.ndarray):
            return array.flags.writeable and self._owner.is_array_type(array)
        return getattr(array, "queue", None) is not None

    def _write_back(self, array: object, value: LazyArray) -> None:
        if isinstance(array, LazyArray):
            array[...] = value
            return
        (frozen,) = self._freeze([value])
        with self._owner._as_itself():
            cast(HostArray, array)[...] = cast(HostArray, self._owner.thaw(frozen))

    def _frozen(self, buffer: object, spec: ArraySpec) -> object:
        return self._owner._from_tracer(buffer, spec._replace(weak=False))

    def _unfrozen(self, array: object) -> tuple[object, ArraySpec]:
        with self._owner._as_itself():
            return self._owner._to_tracer(array)


class _TracedOrEager(MutableControlFlow):
    """A body that cannot be traced runs as Python, as it would without the transformation."""

    def _loop(self, call: LoopCall) -> tuple[object, object]:
        try:
            return super()._loop(call)
        except self._actx._untraceable:
            if call.count == 0:
                raise
        return EagerControlFlow._loop(self, call)

    def _branch(
        self,
        name: str,
        index: object,
        branches: dict[str, Callable[..., object]],
        operands: Sequence[object],
    ) -> object:
        try:
            return super()._branch(name, index, branches, operands)
        except self._actx._untraceable:
            pass
        return EagerControlFlow._branch(self, name, index, branches, operands)
