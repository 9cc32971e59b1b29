"""The interface of a library function: its derivative, batching rule and implementations."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node
from arrayctx.graph.primitives import Callee

#: Given the iterations of a loop, returns how many operations are worth unrolling in its body.
UnrollLimit: TypeAlias = Callable[[int], int]


@dataclass(frozen=True, repr=False)
class LibraryFunction(Callee):
    """A pure function. A subclass is a frozen dataclass, so that equal calls are one node.

    It never raises. It reports a failure, such as a singular matrix, in one of its results, which
    the code that builds the call then checks. Its form for JAX is in ``targets/jax/library.py``.
    """

    operands: tuple[ArraySpec, ...]
    results: tuple[ArraySpec, ...] = field(kw_only=True)

    description = "a library's function on the host"
    is_library = True

    @abstractmethod
    def batched(self, operands: Sequence[Node], is_batched: Sequence[bool]) -> Sequence[Node]:
        """The results for a batch. The batch axis is first, in them and in batched operands."""

    @abstractmethod
    def tangents(
        self, operands: Sequence[Node], results: Sequence[Node], tangents: Sequence[Node | None]
    ) -> Sequence[Node | None]:
        """The tangent of each result, from the operands' *tangents*. None stands for zero."""

    def transposed(
        self, operands: Sequence[Node], position: int, cotangents: Sequence[Node | None]
    ) -> Node:
        """The cotangent of the operand at *position*.

        This is needed only if :meth:`tangents` calls the function itself with a tangent there.
        """
        raise AssertionError(f"{self.name} is not linear")

    def expanded(
        self, operands: Sequence[Node], unroll_limit: UnrollLimit
    ) -> Sequence[Node] | None:
        """The results in terms of primitives, or None if a call of the library is better."""
        return None

    def expanded_for_gpu(self, operands: Sequence[Node]) -> Sequence[Node] | None:
        """The results in terms of primitives, or None if it is better to go through the host."""
        return None

    @abstractmethod
    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        """New arrays with the results. It must not change the operands."""


def write_to_new_arrays(callee: Callee, operands: Sequence[HostArray]) -> tuple[HostArray, ...]:
    """Implement ``on_host`` for a callee that defines ``write``."""
    results = tuple(np.empty(spec.shape, spec.dtype) for spec in callee.results)
    callee.write(operands, results)
    return results
