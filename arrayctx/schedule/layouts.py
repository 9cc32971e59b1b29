"""Arrays that are strided windows on a flat buffer, as the eager OpenCL context has them."""

from __future__ import annotations

from typing import NamedTuple

from arrayctx.core.dtypes import DType
from arrayctx.core.shapes import Shape, contiguous_strides
from arrayctx.graph import Input, Node
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, load
from arrayctx.loopir.index import Index
from arrayctx.loopir.kernel import Assign, Nest
from arrayctx.schedule.expand import expand
from arrayctx.schedule.options import ScheduleOptions


class Layout(NamedTuple):
    """Where the elements of an array lie in its buffer, counted in elements."""

    offset: int
    strides: tuple[int, ...]

    def address(self, index: Index) -> Expr:
        return ix.affine(zip(index, self.strides, strict=True), self.offset)

    def is_plain(self, shape: Shape) -> bool:
        """Whether an array of *shape* fills the start of its buffer, in C order."""
        axes = zip(shape, self.strides, contiguous_strides(shape), strict=True)
        return 0 in shape or (self.offset == 0 and all(n == 1 or own == c for n, own, c in axes))

    def end(self, shape: Shape) -> int:
        """The length of the shortest buffer that holds a non-empty array of *shape*."""
        return ix.bounds(self.address(ix.spread(ix.loops_over("i", shape), shape)))[1] + 1


def layout_of(node: Node) -> tuple[Node, Layout] | None:
    """If *node* is a strided window on an input: that input, and the window."""
    index = ix.spread(ix.loops_over("i", node.shape), node.shape)
    source, at = node, index

    def descend(x: Node, inner: Index, _: Index) -> Expr:
        nonlocal source, at
        source, at = x, inner
        return ix.fixed(0)

    while source.op.is_reindexing and source.op.may_alias:
        expand(source, at, descend, ScheduleOptions())
    if not isinstance(source.op, Input):
        return None
    terms, offset = ix.terms_of(ix.linear(at, source.shape))
    strides = dict(terms)
    if not strides.keys() <= set(index):
        return None
    # Any stride will do for an axis of length 1. PyOpenCL expects that of C order.
    plain = zip(index, contiguous_strides(node.shape), strict=True)
    return source, Layout(offset, tuple(strides.get(i, 0) if i.loops else c for i, c in plain))


def copy_nest(shape: Shape, dtype: DType, to: Layout, source: Layout) -> tuple[Nest, list[Buffer]]:
    """The nest that copies one window to another, and its buffers: the target, then the source."""
    loops = ix.loops_over("i", shape)
    index = ix.spread(loops, shape)
    buffers = [Buffer(to.end(shape), dtype), Buffer(source.end(shape), dtype)]
    copy = Assign(load(buffers[0], to.address(index)), load(buffers[1], source.address(index)))
    return Nest(loops, (copy,)), buffers
