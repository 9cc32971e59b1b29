"""A plan whose kernels have been generated, as plain data: all that running it takes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from arrayctx.graph import Call, Node
from arrayctx.graph.primitives import Callee
from arrayctx.targets.report import BufferPlan, KernelPlan, ProgramPlan


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Blueprint(Generic[Launch]):
    steps: list[Launch | Invoke]
    output_sizes: list[int]
    #: The largest first.
    scratch_sizes: list[int]
    #: The slot of each output.
    outputs: list[int]
    #: For people to read: each step, each buffer, and the kernels of this plan alone.
    kernels: tuple[KernelPlan, ...]
    buffers: tuple[BufferPlan, ...]
    source: str

    def report(self, device: str, more_sources: Iterable[str] = ()) -> ProgramPlan:
        source = "\n\n".join([self.source, *more_sources])
        return ProgramPlan(device, self.kernels, sum(self.scratch_sizes), source, self.buffers)


def callees(nodes: Iterable[Node]) -> list[Callee]:
    """The callees of a graph. A blueprint has only their positions, so that it can be stored."""
    return list(dict.fromkeys(node.op.callee for node in nodes if isinstance(node.op, Call)))
