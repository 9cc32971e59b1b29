"""A plan whose kernels have been generated: all that is needed to run it and to describe it.

It is plain data without nodes, so the disk cache can pickle it. ``plan_builder.py`` makes it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from arrayctx.graph import Call, Node
from arrayctx.graph.primitives import Callee
from arrayctx.loopir.control import Block, Move, Repeat, Run, blocks_of
from arrayctx.targets.report import BufferPlan, KernelPlan, MovePlan, ProgramPlan, move_line
from arrayctx.util.records import record


@record
class Label:
    """The name of a kernel, and a note on how it is launched, as ``f.plan()`` prints them."""

    name: str
    note: str


#: A label, with all that one target needs to launch the kernel.
Launch = TypeVar("Launch", bound=Label)


class Invoke(NamedTuple):
    """A step that runs a callee on some slots."""

    #: Its position among the graph's :func:`callees`.
    callee: int
    operands: list[int]
    results: list[int]


@record
class CompiledPlan(Generic[Launch]):
    """Buffers are named by their slots: see :class:`arrayctx.targets.plan_builder.Slots`."""

    steps: list[Launch | Invoke]
    #: The order of the steps, with the loops and branches around them.
    control: Block[int]
    #: The bytes that each call allocates: for its new outputs, and then for the blocks that may
    #: change places with those.
    own_sizes: list[int]
    #: The bytes of each scratch block, the largest first.
    scratch_sizes: list[int]
    #: The slot of each output.
    outputs: list[int]
    #: This and the fields below serve only the :meth:`report`.
    kernels: tuple[KernelPlan, ...]
    buffers: tuple[BufferPlan, ...]
    source: str
    temporary_bytes: int
    moves: tuple[MovePlan, ...]
    host_bytes: int

    def report(self, device: str, more_sources: Iterable[str] = ()) -> ProgramPlan:
        """What ``f.plan()`` returns. *more_sources* are those of the user's own kernels."""
        blocks, kernels_before = [], 0
        for line in _outline(self.control, iter(self.moves)):
            if line is None:
                kernels_before += 1
            else:
                blocks.append((kernels_before, line))
        return ProgramPlan(
            device,
            self.kernels,
            self.temporary_bytes,
            source="\n\n".join([self.source, *more_sources]),
            buffers=self.buffers,
            blocks=tuple(blocks),
            moves=self.moves,
            host_bytes=self.host_bytes,
        )


def _outline(block: Block[int], moves: Iterator[MovePlan]) -> Iterator[str | None]:
    """In order: None for each step, and the lines that print moves, loops and branches."""
    for item in block:
        if isinstance(item, Run):
            yield None
        elif isinstance(item, Move):
            yield move_line(next(moves))
        for position, inner in enumerate(blocks_of(item)):
            heading = _heading(item) if isinstance(item, Repeat) else f"branch {position}"
            yield heading + " {"
            yield from _outline(inner, moves)
            yield "}"


def _heading(loop: Repeat[int]) -> str:
    if loop.flag is not None:
        return "loop while a condition holds"
    if loop.trips is None:
        return "loop of a computed number of iterations"
    return f"loop of {loop.trips:,} iterations"


def callees(nodes: Iterable[Node]) -> list[Callee]:
    """The distinct callees of a graph. Not all can be pickled, so a plan has only positions."""
    return list(dict.fromkeys(node.op.callee for node in nodes if isinstance(node.op, Call)))
