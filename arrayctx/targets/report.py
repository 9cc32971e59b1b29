"""What a compiled program does, for people to read."""

from __future__ import annotations

import dataclasses
import itertools
import textwrap
from collections.abc import Sequence
from dataclasses import field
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
    #: Buffers with one number share their memory.
    allocation: int
    #: The positions of the first and the last kernel that use it.
    lifetime: tuple[int, int] | None
    #: Why a temporary is stored, and not computed where it is used.
    reason: str = ""


@record
class KernelPlan:
    """One kernel launch."""

    name: str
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
        """The size of all the arrays that it touches."""
        return sum(buffer.nbytes for buffer in (*self.reads, *self.writes))

    def __str__(self) -> str:
        sizes = (
            f"{format_bytes(self.nbytes)}, {format_quantity(self.flops, 'FLOP')}"
            if self.writes
            else ""
        )
        details = [
            ("reads", _listed(self.reads)),
            ("writes", _listed(self.writes)),
            *(("stores", text) for text in _reasons(self.writes)),
            ("from", _lines(self.source_lines)),
        ]
        lines = [f"{self.name}: {', '.join(filter(None, [sizes, self.note]))}"]
        return "\n".join(lines + [f"       {label:6} {text}" for label, text in details if text])


@record
class MovePlan:
    """A copy of a temporary to the host or back, which runs beside the kernels."""

    direction: Literal["offload", "fetch"]
    buffer: BufferPlan
    #: What it is called on the host, with the row if it is one row of an array there.
    place: str

    def __str__(self) -> str:
        name, size = self.buffer.name, format_bytes(self.buffer.nbytes)
        if self.direction == "offload":
            return f"offload {name} to {self.place}: {size}"
        return f"fetch {name} from {self.place}: {size}"


@record
class ProgramPlan:
    """The result of ``f.plan(*args)``. Print it for a summary."""

    #: What runs the program.
    device: str
    kernels: tuple[KernelPlan, ...] = ()
    #: The device memory that a call needs besides its inputs and outputs.
    temporary_bytes: int = 0
    #: The generated code: OpenCL C, or XLA's optimised HLO.
    source: str = field(default="", repr=False)
    buffers: tuple[BufferPlan, ...] = field(default=(), repr=False)
    #: Each start of a communication and each wait for one, with the number of kernels before it.
    communications: tuple[tuple[int, str], ...] = ()
    #: The same for the start of each loop or branch, which ends in "{", for its end, "}", and for
    #: each of the :attr:`moves`.
    blocks: tuple[tuple[int, str], ...] = ()
    #: How much loops keep for their reverse derivatives, on the device or on the host.
    tape_bytes: int = 0
    #: What ``offload=True`` copies, in order. Those in a loop count once.
    moves: tuple[MovePlan, ...] = ()
    #: The host memory that a call needs for that.
    host_bytes: int = 0

    @property
    def kernel_count(self) -> int:
        """How many kernels one call launches. Those in a loop count once."""
        return len(self.kernels)

    def buffers_json(self) -> str:
        """The :attr:`buffers`, as a JSON list."""
        import json

        return json.dumps([dataclasses.asdict(buffer) for buffer in self.buffers], indent=1)

    def with_origins(self, origins: Sequence[Origin | None]) -> ProgramPlan:
        """A copy with source lines, given the origin of each node of the compiled graph."""

        def located(kernel: KernelPlan) -> KernelPlan:
            lines = sorted(set(filter(None, (origins[k] for k in kernel.nodes))))
            return dataclasses.replace(kernel, source_lines=tuple(lines))

        return dataclasses.replace(self, kernels=tuple(map(located, self.kernels)))

    def __str__(self) -> str:
        kernels = f"{self.kernel_count} kernel{'' if self.kernel_count == 1 else 's'}"
        tape = f" ({format_bytes(self.tape_bytes)} of tape)" * bool(self.tape_bytes)
        temporaries = f"{format_bytes(self.temporary_bytes)} of temporaries{tape}"
        summary = f"{kernels} and {temporaries} on {self.device}"
        if self.moves:
            summary = summary.replace(tape, "", 1)
            summary += f", and {format_bytes(self.host_bytes)} on the host"
        lines = [(n, f"  -- {text}") for n, text in self.communications]
        lines += self.blocks
        lines += [(n, f"{n:3}. {kernel}") for n, kernel in enumerate(self.kernels)]
        texts, depth = [summary], 0
        for line in sorted(lines, key=lambda line: line[0]):
            depth -= line in self.blocks and line[1] == "}"
            texts.append(textwrap.indent(line[1], "  " * depth))
            depth += line in self.blocks and line[1].endswith("{")
        return "\n".join(texts)


def joined_plan(pieces: Sequence[ProgramPlan | str], temporary_bytes: int) -> ProgramPlan:
    """The plan for some programs in turn, with the communications between them."""
    parts = [each for each in pieces if isinstance(each, ProgramPlan)]
    kernels: list[KernelPlan] = []
    buffers: list[BufferPlan] = []
    moves: list[MovePlan] = []
    communications, blocks, numbers = [], [], itertools.count()
    for piece in pieces:
        if isinstance(piece, str):
            communications.append((len(kernels), piece))
            continue
        part, first = next(numbers), 1 + max([b.allocation for b in buffers], default=-1)
        moved = {
            b: dataclasses.replace(
                b,
                name=f"part{part}.{b.name}",
                allocation=first + b.allocation,
                lifetime=b.lifetime
                and (len(kernels) + b.lifetime[0], len(kernels) + b.lifetime[1]),
            )
            for b in piece.buffers
        }
        buffers += moved.values()
        communications += [(len(kernels) + n, text) for n, text in piece.communications]
        own = [dataclasses.replace(each, buffer=moved[each.buffer]) for each in piece.moves]
        texts = {move_line(old): move_line(new) for old, new in zip(piece.moves, own, strict=True)}
        moves += own
        blocks += [(len(kernels) + n, texts.get(text, text)) for n, text in piece.blocks]
        kernels += [
            dataclasses.replace(
                k, reads=tuple(moved[b] for b in k.reads), writes=tuple(moved[b] for b in k.writes)
            )
            for k in piece.kernels
        ]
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
