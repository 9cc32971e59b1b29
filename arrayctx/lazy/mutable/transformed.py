"""Passes a differentiated or mapped function's writes to its arguments on to the caller.

The arguments' new values are further results of the traced function, and are stored once it has
ended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from arrayctx.containers.trees import flatten_tree
from arrayctx.core.dtypes import is_scalar
from arrayctx.core.errors import TracedValueError
from arrayctx.graph import Node
from arrayctx.lazy import tracing
from arrayctx.lazy.array import LazyArray
from arrayctx.lazy.mutable.handles import (
    SCALAR,
    Traits,
    cell_of,
    may_overlap,
    noting_reads,
    path_of,
    snapshot,
    standing_in,
    traits_of,
    unless_c_order,
    watch,
    write,
)
from arrayctx.namespace.memory import overlap

if TYPE_CHECKING:
    from arrayctx.lazy.context import LazyArrayContext


class Writes:
    """The writes of one call, which has placeholders for the *given* arrays among its *arguments*.

    With *adopts*, the function may also write to any other array.
    """

    def __init__(
        self, actx: LazyArrayContext, given: Sequence[object], arguments: object, adopts: bool
    ) -> None:
        self._actx, self._given, self._arguments, self._adopts = actx, given, arguments, adopts
        #: The positions of the given arrays that have been written to.
        self.written: list[int] = []
        self._adopted: list[LazyArray] = []

    def run(
        self, placeholders: Sequence[LazyArray], f: Callable[[], object], axes: Sequence[int] = ()
    ) -> tuple[object, list[LazyArray]]:
        """Call *f*. Return its result, and the new values for :meth:`store`.

        Under ``vmap``, *axes* has the batch axis of each given array, which its placeholder lacks.
        """
        if self._actx._semantics is None:
            return f(), []
        for k, (array, given) in enumerate(zip(placeholders, self._given, strict=True)):
            cell_of(array).traits = self._traits(given, array, axes[k] if axes else None)
        with ExitStack() as stack:

            def adopt(base: LazyArray) -> None:
                stack.enter_context(standing_in([base], [base.node]))
                self._adopted.append(base)

            if self._adopts:
                watch.adopters[key := id(tracing.current.trace)] = adopt
                stack.callback(watch.adopters.pop, key)
            read = stack.enter_context(noting_reads())
            result = f()
            changed = {k for k, each in enumerate(placeholders) if cell_of(each).version}
            self.written = sorted({*self.written, *changed})
            if not (self.written or self._adopted):
                return result, []
            self._require_apart([*read.values(), *self._adopted])
            return snapshot((result, [*(placeholders[k] for k in self.written), *self._adopted]))

    def store(self, nodes: Sequence[Node]) -> None:
        """Give the arrays that were written to their new values."""
        for k, node in zip(self.written, nodes, strict=False):
            self._actx._write_back(self._given[k], self._actx._deferred(node))
        for base, node in zip(self._adopted, nodes[len(self.written) :], strict=True):
            write(base, node)

    def _traits(self, given: object, placeholder: LazyArray, axis: int | None) -> Traits:
        if is_scalar(given) or (axis is not None and not placeholder.ndim):
            return SCALAR
        if isinstance(given, LazyArray):
            traits, strides = traits_of(given), list(path_of(given).strides)
        elif isinstance(given, np.ndarray):
            traits = Traits(is_writeable=self._actx._can_write_back(given))
            strides = [each // given.itemsize for each in given.strides]
        else:
            return Traits(is_writeable=self._actx._can_write_back(given))
        if axis is not None:
            del strides[axis]
        return traits._replace(strides=unless_c_order(placeholder.shape, strides))

    def _require_apart(self, captured: Sequence[LazyArray]) -> None:
        """Raise if a written array overlaps another in use, which would not see the write."""
        leaves = flatten_tree(self._arguments)[0]
        for k, given in enumerate(self._given):
            is_written = k in self.written
            others = [*leaves, *captured] if is_written else self._adopted
            # A written array is among the leaves, and so overlaps itself once.
            if sum(_shares(given, each) for each in others) > is_written:
                trace = tracing.current.trace
                raise TracedValueError(
                    f"{trace.name if trace else 'the function'}() writes to an array that overlaps "
                    "another which it uses, and one of them is differentiated or mapped. Pass a "
                    "copy."
                )


def _shares(a: object, b: object) -> bool:
    if isinstance(a, LazyArray) or isinstance(b, LazyArray):
        return isinstance(a, LazyArray) and isinstance(b, LazyArray) and may_overlap(a, b)
    are_mutable = all(isinstance(x, np.ndarray) or getattr(x, "_is_mutable", False) for x in (a, b))
    return are_mutable and overlap(np.shares_memory, a, b)
