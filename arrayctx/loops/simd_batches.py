"""Building blocks for kernels that solve many small problems at once, one problem in each lane.

On a CPU a worker takes a *batch* of problems at a time. It interleaves their elements in private
arrays, so that each step is a loop over the lanes, which the C compiler turns into one vector
instruction. On a GPU each work-item has one problem.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from arrayctx.core.dtypes import BOOL, DType, Scalar, as_scalar, real_dtype
from arrayctx.graph import Constant
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, call, convert, load
from arrayctx.loopir.kernel import Assign, Body, For, Kernel, Statement
from arrayctx.ops import FUNCTIONS
from arrayctx.util.integers import ceil_div

Place = Expr | int


@dataclass(frozen=True)
class Value:
    """A scalar expression with Python's operators."""

    expr: Expr

    @classmethod
    def of(cls, number: Scalar, dtype: DType) -> Value:
        return cls(Expr(Constant(as_scalar(number, dtype)), (), dtype))

    def apply(self, name: str, *others: Value, dtype: DType | None = None) -> Value:
        return Value(call(FUNCTIONS[name], self.expr, *(x.expr for x in others), dtype=dtype))

    def __add__(self, other: Value) -> Value:
        return self.apply("add", other)

    def __sub__(self, other: Value) -> Value:
        return self.apply("subtract", other)

    def __mul__(self, other: Value) -> Value:
        return self.apply("multiply", other)

    def __truediv__(self, other: Value) -> Value:
        return self.apply("divide", other)

    def __gt__(self, other: Value) -> Value:
        return self.apply("greater", other, dtype=BOOL)

    @property
    def is_zero(self) -> Value:
        return self.apply("equal", Value.of(0, self.expr.dtype), dtype=BOOL)

    def part(self, name: str) -> Value:
        """The function *name*, which takes a complex number and gives a real one."""
        return self.apply(name, dtype=real_dtype(self.expr.dtype))

    @property
    def size(self) -> Value:
        """``abs(real) + abs(imag)``, by which LAPACK compares pivots."""
        if self.expr.dtype.kind != "c":
            return self.apply("absolute")
        return self.part("real").size + self.part("imag").size

    def cast(self, dtype: DType) -> Value:
        return Value(convert(self.expr, dtype))

    def choose(self, if_true: Value, if_false: Value) -> Value:
        return Value(ix.select(self.expr, if_true.expr, if_false.expr))

    def set(self, value: Value) -> Assign:
        return Assign(self.expr, value.expr)


def place(*terms: tuple[Place, int]) -> Expr:
    """The sum of some indices, each times a stride."""
    return ix.affine([(ix.fixed(x) if isinstance(x, int) else x, stride) for x, stride in terms])


def element(buffer: Buffer, *terms: tuple[Place, int]) -> Value:
    return Value(load(buffer, place(*terms)))


def over(variable: Expr, start: Place, stop: Place, *body: Statement) -> For:
    return For(variable, place((start, 1)), place((stop, 1)), body)


@dataclass(frozen=True)
class Device:
    """What these kernels need to know about a device."""

    #: Gives the number of workers for an amount of work.
    workers: Callable[[int], int]
    vector_bytes: int = 0
    #: Whether a loop can be marked as one vector.
    marks_vectors: bool = False
    #: The work-items in a group, on a GPU.
    group_size: int = 0


class Batch:
    """One batch out of *count* problems of a *dtype*. Its lanes fill up to *vectors* vectors."""

    def __init__(self, device: Device, count: int, dtype: DType, vectors: int = 1) -> None:
        self._device, self._count = device, count
        self._vector = max(device.vector_bytes // dtype.itemsize, 1)
        self.lanes = 1
        while self.lanes < min(count, self._vector * vectors) and not device.group_size:
            self.lanes *= 2
        self._number = ix.loop("tile", 0, ceil_div(count, self.lanes))
        self.lane = ix.loop("lane", 0, self.lanes) if self.lanes > 1 else ix.fixed(0)
        #: The lane's problem. Lanes beyond the last problem repeat it.
        self.problem = ix.clamp(place((self._number, self.lanes), (self.lane, 1)), 0, count - 1)

    def array(self, size: int, dtype: DType, is_long: bool = False) -> Callable[[Place], Value]:
        """A new array for each lane, as a function of the index.

        It is in private memory, unless it *is_long* and the device is a GPU.
        """
        if is_long and self._device.group_size:
            shared = Buffer(size * self._count, dtype)
            return lambda at: element(shared, (at, self._count), (self.problem, 1))
        buffer = Buffer(size * self.lanes, dtype, "private")
        return lambda at: element(buffer, (at, self.lanes), (self.lane, 1))

    def together(self, *body: Assign) -> Body:
        """*body* in all lanes, as vectors."""
        if self.lanes == 1:
            return body
        lanes = min(self.lanes, self._vector) * self._device.marks_vectors
        return [For(self.lane, ix.fixed(0), ix.fixed(self.lanes), body, lanes=lanes)]

    def one_by_one(self, *body: Statement) -> Body:
        """*body* in one lane after another."""
        return body if self.lanes == 1 else [over(self.lane, 0, self.lanes, *body)]

    def for_each_problem(self, *body: Statement) -> Body:
        """Like :meth:`one_by_one`, but without the lanes that repeat the last problem."""
        if self._count % self.lanes == 0:
            return self.one_by_one(*body)
        left = ix.clamp(ix.affine([(self._number, -self.lanes)], self._count), 0, self.lanes)
        return [over(self.lane, 0, left, *body)]

    def kernel(self, body: Body, operations: int) -> Kernel:
        """The kernel that runs *body* for each batch. A problem takes this many *operations*."""
        batches, total = ix.extent(self._number), operations * self._count
        size, worker, item = self._device.group_size, None, None
        block = size or ceil_div(batches, self._device.workers(total))
        workers, start = ceil_div(batches, block), ix.fixed(0)
        if size or workers > 1:
            worker = ix.loop("worker", 0, workers)
            start = place((worker, block))
        if size:
            item = ix.loop("item", 0, size)
            start, block = place((start, 1), (item, 1)), 1
        loop = over(self._number, start, ix.clamp(ix.shifted(start, block), 0, batches), *body)
        return Kernel((loop,), workers, worker, flops=total, work=total, item=item)
