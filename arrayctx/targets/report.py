"""What ``f.plan(*args)`` returns: the kernels and buffers of a program, and how they print."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, field, replace
from typing import Literal

from arrayctx.core.shapes import Shape
from arrayctx.graph.provenance import Origin
from arrayctx.util.records import record
from arrayctx.util.tables import format_bytes, format_quantity

Role = Literal["input", "output", "temporary"]


@record
class BufferPlan:
    """An array in device memory."""

    name: str
    role: Role
    shape: Shape
    dtype: str
    nbytes: int
    #: The number of its block of memory. Buffers with the same number share that block.
    allocation: int
    #: The positions of the first and the last kernel that use it.
    lifetime: tuple[int, int] | None
    #: Why a temporary is stored, and not computed where it is used.
    reason: str = ""


@record
class KernelPlan:
    """One kernel launch, or one call of a library or of the user's own code."""

    name: str
    #: How it is launched, such as ``"4 tasks"``, or else what it calls.
    note: str = ""
    reads: tuple[BufferPlan, ...] = ()
    writes: tuple[BufferPlan, ...] = ()
    #: Floating-point operations, each function counted as one.
    flops: int = 0
    #: The lines of the user's program that it computes.
    source_lines: tuple[Origin, ...] = ()
    #: The positions in the compiled graph of the nodes that it computes.
    nodes: tuple[int, ...] = field(default=(), repr=False, compare=False)

    @property
    def nbytes(self) -> int:
        """The bytes of all the arrays that it reads or writes."""
        return sum(buffer.nbytes for buffer in (*self.reads, *self.writes))

    def __str__(self) -> str:
        sizes = [format_bytes(self.nbytes), format_quantity(self.flops, "FLOP")]
        summary = [*sizes, self.note] if self.writes else [self.note]
        details = [
            ("reads", _listed(self.reads)),
            ("writes", _listed(self.writes)),
            *(("stores", text) for text in _reasons(self.writes)),
            ("from", _lines(self.source_lines)),
        ]
        lines = [f"{self.name}: {', '.join(filter(None, summary))}"]
        return "\n".join(lines + [f"       {label:6} {text}" for label, text in details if text])


@record
class MovePlan:
    """A copy of a temporary to the host or back, which runs beside the kernels."""

    direction: Literal["offload", "fetch"]
    buffer: BufferPlan
    #: The name of the copy on the host, with an index if it is one row of an array there.
    place: str

    def __str__(self) -> str:
        name, size = self.buffer.name, format_bytes(self.buffer.nbytes)
        if self.direction == "offload":
            return f"offload {name} to {self.place}: {size}"
        return f"fetch {name} from {self.place}: {size}"


@record
class ProgramPlan:
    """The result of ``f.plan(*args)``. Print it for a summary."""

    #: The name of the device that runs the program.
    device: str
    #: The launches of one call, in order.
    kernels: tuple[KernelPlan, ...] = ()
    #: The device memory that a call needs besides its inputs and outputs.
    temporary_bytes: int = 0
    #: The generated code: C, OpenCL C, or XLA's optimised HLO.
    source: str = field(default="", repr=False)
    #: The inputs, outputs and temporaries.
    buffers: tuple[BufferPlan, ...] = field(default=(), repr=False)
    #: A line for each start of a communication and each wait for one, paired with the number of
    #: kernels before it.
    communications: tuple[tuple[int, str], ...] = ()
    #: Such pairs for the start of each loop or branch, whose line ends in "{", for its end, whose
    #: line is "}", and for each of the :attr:`moves`.
    blocks: tuple[tuple[int, str], ...] = ()
    #: The bytes that loops keep for their reverse derivatives, on the device or on the host.
    tape_bytes: int = 0
    #: The copies that ``offload=True`` makes, in order. Those in a loop count once.
    moves: tuple[MovePlan, ...] = ()
    #: The bytes of host memory that a call needs for those copies.
    host_bytes: int = 0

    @property
    def kernel_count(self) -> int:
        """How many kernels one call launches. Those in a loop count once."""
        return len(self.kernels)

    def buffers_json(self) -> str:
        """The :attr:`buffers`, as a JSON list."""
        import json

        return json.dumps([asdict(buffer) for buffer in self.buffers], indent=1)

    def with_origins(self, origins: Sequence[Origin | None]) -> ProgramPlan:
        """A copy with source lines, given the origin of each node of the compiled graph."""

        def located(kernel: KernelPlan) -> KernelPlan:
            lines = sorted(set(filter(None, (origins[k] for k in kernel.nodes))))
            return replace(kernel, source_lines=tuple(lines))

        return replace(self, kernels=tuple(map(located, self.kernels)))

    def __str__(self) -> str:
        lines = [(n, f"  -- {text}", False) for n, text in self.communications]
        lines += [(n, text, True) for n, text in self.blocks]
        lines += [(n, f"{n:3}. {kernel}", False) for n, kernel in enumerate(self.kernels)]
        texts, depth = [self._summary()], 0
        for _, text, is_block in sorted(lines, key=lambda line: line[0]):
            depth -= is_block and text == "}"
            texts.append(textwrap.indent(text, "  " * depth))
            depth += is_block and text.endswith("{")
        return "\n".join(texts)

    def _summary(self) -> str:
        kernels = f"{self.kernel_count} kernel{'' if self.kernel_count == 1 else 's'}"
        memory = f"{format_bytes(self.temporary_bytes)} of temporaries"
        if self.moves:
            host = format_bytes(self.host_bytes)
            return f"{kernels} and {memory} on {self.device}, and {host} on the host"
        if self.tape_bytes:
            memory += f" ({format_bytes(self.tape_bytes)} of tape)"
        return f"{kernels} and {memory} on {self.device}"


def joined_plan(pieces: Sequence[ProgramPlan | str], temporary_bytes: int) -> ProgramPlan:
    """One plan for programs that run in turn. A string among the *pieces* is a communication."""
    parts = [each for each in pieces if isinstance(each, ProgramPlan)]
    kernels: list[KernelPlan] = []
    buffers: list[BufferPlan] = []
    moves: list[MovePlan] = []
    communications: list[tuple[int, str]] = []
    blocks: list[tuple[int, str]] = []
    numbers = itertools.count()
    for piece in pieces:
        if isinstance(piece, str):
            communications.append((len(kernels), piece))
            continue
        allocations = 1 + max([b.allocation for b in buffers], default=-1)
        part = _renumbered(piece, f"part{next(numbers)}.", len(kernels), allocations)
        kernels += part.kernels
        buffers += part.buffers
        moves += part.moves
        communications += part.communications
        blocks += part.blocks
    device = parts[0].device if parts else "no device"
    source = "\n\n".join(dict.fromkeys(each.source for each in parts if each.kernels))
    return ProgramPlan(
        device,
        tuple(kernels),
        temporary_bytes,
        source,
        tuple(buffers),
        tuple(communications),
        tuple(blocks),
        sum(each.tape_bytes for each in parts),
        tuple(moves),
        max((each.host_bytes for each in parts), default=0),
    )


def _renumbered(plan: ProgramPlan, prefix: str, kernels: int, allocations: int) -> ProgramPlan:
    """*plan* as it stands after so many *kernels* and *allocations*, with its buffers renamed."""
    new = {
        b: replace(
            b,
            name=prefix + b.name,
            allocation=allocations + b.allocation,
            lifetime=b.lifetime and (kernels + b.lifetime[0], kernels + b.lifetime[1]),
        )
        for b in plan.buffers
    }
    moves = tuple(replace(each, buffer=new[each.buffer]) for each in plan.moves)
    lines = dict(zip(map(move_line, plan.moves), map(move_line, moves), strict=True))
    return replace(
        plan,
        kernels=tuple(
            replace(k, reads=tuple(new[b] for b in k.reads), writes=tuple(new[b] for b in k.writes))
            for k in plan.kernels
        ),
        buffers=tuple(new.values()),
        moves=moves,
        communications=tuple((kernels + n, text) for n, text in plan.communications),
        blocks=tuple((kernels + n, lines.get(text, text)) for n, text in plan.blocks),
    )


def move_line(move: MovePlan) -> str:
    """How a plan prints *move* among its kernels."""
    return f"  -- {move}"


def _listed(buffers: Sequence[BufferPlan]) -> str:
    types = itertools.groupby(buffers, lambda b: f"{b.dtype}[{', '.join(map(str, b.shape))}]")
    return "; ".join(f"{', '.join(b.name for b in alike)}: {kind}" for kind, alike in types)


def _reasons(buffers: Sequence[BufferPlan]) -> list[str]:
    return [
        f"{', '.join(b.name for b in buffers if b.reason == reason)}: {reason}"
        for reason in dict.fromkeys(each.reason for each in buffers if each.reason)
    ]


def _lines(origins: Sequence[Origin]) -> str:
    files = itertools.groupby(origins, lambda origin: origin.filename)
    return "; ".join(f"{name}:{','.join(str(o.line) for o in own)}" for name, own in files)
