"""What a library's function must say of itself."""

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

#: How many operations are worth writing out in a loop of so many trips.
UnrollLimit: TypeAlias = Callable[[int], int]


@dataclass(frozen=True, repr=False)
class LibraryFunction(Callee):
    """A pure function. A subclass is a frozen dataclass, so that equal calls are one node.

    A failure, such as a singular matrix, is one of its results, which its builder then checks.
    ``targets/jax/library.py`` has JAX's form of it.
    """

    operands: tuple[ArraySpec, ...]
    results: tuple[ArraySpec, ...] = field(kw_only=True)

    description = "a library's function on the host"
    is_library = True

    @abstractmethod
    def batched(self, operands: Sequence[Node], is_batched: Sequence[bool]) -> Sequence[Node]:
        """The results for a batch. Its axis is first, in them and in the operands that have it."""

    @abstractmethod
    def tangents(
        self, operands: Sequence[Node], results: Sequence[Node], tangents: Sequence[Node | None]
    ) -> Sequence[Node | None]:
        """The tangent of each result, linear in those of the operands. None stands for zero."""

    def transposed(
        self, operands: Sequence[Node], position: int, cotangents: Sequence[Node | None]
    ) -> Node:
        """The cotangent of the operand at *position*, if :meth:`tangents` ever passes one there."""
        raise AssertionError(f"{self.name} is not linear")

    def expanded(
        self, operands: Sequence[Node], unroll_limit: UnrollLimit
    ) -> Sequence[Node] | None:
        """The results in terms of primitives, if those are better than a call."""
        return None

    def expanded_for_gpu(self, operands: Sequence[Node]) -> Sequence[Node] | None:
        """The same, if it is only better than copying a GPU's data to the host and back."""
        return None

    @abstractmethod
    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        """New arrays with the results. It must not change the operands."""


def write_to_new_arrays(callee: Callee, operands: Sequence[HostArray]) -> tuple[HostArray, ...]:
    """Implement ``on_host`` for a callee that defines ``write``."""
    results = tuple(np.empty(spec.shape, spec.dtype) for spec in callee.results)
    callee.write(operands, results)
    return results
