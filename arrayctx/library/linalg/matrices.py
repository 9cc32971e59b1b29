"""The base class of the functions on stacks of matrices, with their batching and failures."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from arrayctx.core.dtypes import BOOL, DType, HostArray, real_dtype
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, build
from arrayctx.graph.build import calls
from arrayctx.library.function import LibraryFunction, write_to_new_arrays
from arrayctx.library.linalg.terms import Term

#: LAPACK starts no threads for a matrix up to this size.
MAX_SERIAL_ROWS = 48
#: The fewest entries that are worth a task of their own.
ENTRIES_PER_TASK = 4096

#: An array of real or complex numbers. For the type checker, float64 stands for all of those.
Numbers: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True, repr=False)
class MatrixFunction(LibraryFunction):
    """A function of each matrix of a stack. Its last result flags the matrices that failed.

    An instance is created without specs. Calling it on nodes makes a copy that has them, and
    returns the result nodes.
    """

    operands: tuple[ArraySpec, ...] = field(default=(), kw_only=True)
    results: tuple[ArraySpec, ...] = field(default=(), kw_only=True)

    description = "LAPACK on the host"
    #: The message of its ``LinAlgError``.
    failure = "Singular matrix"

    @abstractmethod
    def result_specs(self, *operands: Node) -> Sequence[ArraySpec]:
        """The specs of the results, without the failure flags."""

    @abstractmethod
    def numpy(self, *operands: Numbers) -> Sequence[HostArray]:
        """The results, without the failure flags. It raises ``LinAlgError`` if any matrix fails."""

    @abstractmethod
    def derivative(
        self, operands: Sequence[Term], results: Sequence[Term], tangents: Sequence[Term | None]
    ) -> Sequence[Term | None]:
        """The tangents of the results, without the failure flags. None stands for zero."""

    @property
    def batch(self) -> Shape:
        return self.results[-1].shape

    def __call__(self, *operands: Node) -> Sequence[Node]:
        results = (*self.result_specs(*operands), ArraySpec(operands[0].shape[:-2], BOOL))
        specs = tuple(ArraySpec(x.shape, x.dtype) for x in operands)
        typed = replace(self, operands=specs, results=results)
        if all(x.size for x in operands):
            return calls.call(typed, operands)
        return typed.results_for_empty()

    def results_for_empty(self) -> Sequence[Node]:
        """The results if an operand has no entries."""
        return [build.full(x.shape, 0, x.dtype) for x in self.results]

    def checked(self, *operands: Node) -> list[Node]:
        """The results, whose evaluation raises ``LinAlgError`` if any matrix fails."""
        *results, failed = self(*operands)
        return [build.fail_if(failed, np.linalg.LinAlgError, self.failure, x) for x in results]

    def unchecked(self, *operands: Term) -> list[Term]:
        """The results without any check, for use in the formulas of derivatives."""
        return [Term(x) for x in self(*(x.node for x in operands))[:-1]]

    def batched(self, operands: Sequence[Node], is_batched: Sequence[bool]) -> Sequence[Node]:
        size = operands[is_batched.index(True)].shape[0]
        pairs = zip(operands, is_batched, strict=True)
        return self(*(x if own else build.broadcast_to(x, (size, *x.shape)) for x, own in pairs))

    def tangents(
        self, operands: Sequence[Node], results: Sequence[Node], tangents: Sequence[Node | None]
    ) -> Sequence[Node | None]:
        given = [None if t is None else Term(t) for t in tangents]
        found = self.derivative(list(map(Term, operands)), list(map(Term, results[:-1])), given)
        pairs = zip(found, results[:-1], strict=True)
        typed = [
            None if t is None else build.broadcast_to(t.cast(x.dtype).node, x.shape)
            for t, x in pairs
        ]
        return [*typed, None]

    def on_host(self, *operands: HostArray) -> tuple[HostArray, ...]:
        return write_to_new_arrays(self, operands)

    def write(self, operands: Sequence[HostArray], results: Sequence[HostArray]) -> None:
        *values, failed = results
        failed[...] = False
        with np.errstate(all="ignore"):
            if not self._fill(operands, values):
                for at in np.ndindex(failed.shape):
                    own = [x[(*at, ...)] for x in values]
                    failed[at] = not self._fill([x[(*at, ...)] for x in operands], own)

    def stages(
        self, operands: Sequence[HostArray], results: Sequence[HostArray], cores: int
    ) -> Iterator[Sequence[Callable[[], object]]]:
        """Split a stack of small matrices into tasks. Large ones are left to LAPACK's threads."""
        a, ndim, count = operands[0], len(self.batch), math.prod(self.batch)
        tasks = min(cores, count, a.size // ENTRIES_PER_TASK)
        is_shared = any(x.shape[:ndim] != self.batch for x in operands)
        if tasks <= 1 or is_shared or max(a.shape[-2:]) > MAX_SERIAL_ROWS:
            yield from super().stages(operands, results, cores)
            return

        def block(arrays: Sequence[HostArray], k: int) -> list[HostArray]:
            part = slice(count * k // tasks, count * (k + 1) // tasks)
            return [x.reshape(count, *x.shape[ndim:])[part] for x in arrays]

        yield [partial(self.write, block(operands, k), block(results, k)) for k in range(tasks)]

    def _fill(self, operands: Sequence[HostArray], results: Sequence[HostArray]) -> bool:
        """Compute *results*, and return whether that succeeded. If it did not, they are NaN."""
        numbers = cast("Sequence[Numbers]", operands)
        try:
            for result, value in zip(results, self.numpy(*numbers), strict=True):
                result[...] = value
        except np.linalg.LinAlgError:
            for result in results:
                result[...] = np.nan
            return False
        return True


def spec_like(x: Node, *lengths: int, dtype: DType | None = None) -> ArraySpec:
    """The spec of a result that has these *lengths* for each matrix of *x*."""
    return ArraySpec((*x.shape[:-2], *lengths), x.dtype if dtype is None else dtype)


def require_finite(a: Numbers) -> Numbers:
    """Return *a* if it is finite. On other input, some functions of LAPACK never return."""
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError
    return a


def epsilon(dtype: DType) -> float:
    """The gap between 1 and the next number."""
    return float(np.spacing(np.ones((), real_dtype(dtype))))
