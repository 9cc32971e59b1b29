"""A plan whose kernels have been generated, as plain data: all that running it takes."""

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
    """What a plan calls a kernel, and what it says of its launch."""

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
class Blueprint(Generic[Launch]):
    steps: list[Launch | Invoke]
    control: Block[int]
    #: What each call allocates: its new outputs, and then what may be exchanged with those.
    own_sizes: list[int]
    #: The largest first.
    scratch_sizes: list[int]
    #: The slot of each output.
    outputs: list[int]
    #: For people to read: each step, each buffer, and the kernels of this plan alone.
    kernels: tuple[KernelPlan, ...]
    buffers: tuple[BufferPlan, ...]
    source: str
    temporary_bytes: int
    moves: tuple[MovePlan, ...]
    host_bytes: int

    def report(self, device: str, more_sources: Iterable[str] = ()) -> ProgramPlan:
        source = "\n\n".join([self.source, *more_sources])
        blocks = tuple(_describe(self.control, [0], iter(self.moves)))
        return ProgramPlan(
            device,
            self.kernels,
            self.temporary_bytes,
            source,
            self.buffers,
            (),
            blocks,
            moves=self.moves,
            host_bytes=self.host_bytes,
        )


def _describe(
    block: Block[int], kernels: list[int], moves: Iterator[MovePlan]
) -> Iterator[tuple[int, str]]:
    """The lines for nested blocks and for moves. *kernels* has the number of steps so far."""
    for item in block:
        kernels[0] += isinstance(item, Run)
        if isinstance(item, Move):
            yield kernels[0], move_line(next(moves))
        for position, inner in enumerate(blocks_of(item)):
            yield (
                kernels[0],
                f"{_heading(item) if isinstance(item, Repeat) else f'branch {position}'} {{",
            )
            yield from _describe(inner, kernels, moves)
            yield kernels[0], "}"


def _heading(loop: Repeat[int]) -> str:
    if loop.flag is not None:
        return "loop while a condition holds"
    return (
        "loop of a computed number of trips"
        if loop.trips is None
        else f"loop of {loop.trips:,} trips"
    )


def callees(nodes: Iterable[Node]) -> list[Callee]:
    """The callees of a graph. A blueprint has only their positions, so that it can be stored."""
    return list(dict.fromkeys(node.op.callee for node in nodes if isinstance(node.op, Call)))
