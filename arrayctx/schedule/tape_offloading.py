"""Offloads a tape: a temporary that one loop writes and others read, a row in each iteration.

The tape moves to the host, and two rows stay on the device. This is double buffering: one row
travels while the kernels work on the other::

    repeat {tape[i] = u; ...};  repeat in reverse {... tape[i] ...}
    # becomes
    repeat {row = u; ...; await; exchange(row, sent); send sent to tape[i]}
    fetch tape[last]
    repeat in reverse {await; exchange(row, next); fetch tape[i - 1]; ... row ...}
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from arrayctx.loopir import index as ix
from arrayctx.loopir.control import (
    Await,
    Block,
    Choose,
    Exchange,
    HostCopy,
    Item,
    Move,
    Repeat,
    Run,
    walk,
)
from arrayctx.loopir.expr import Buffer, Expr, Load, Lookup, load
from arrayctx.loopir.kernel import Kernel, Step
from arrayctx.schedule.plan import Plan
from arrayctx.schedule.reasons import Reason


class Tape(NamedTuple):
    """A temporary of which each iteration of a loop touches only its own row."""

    buffer: Buffer
    rows: int
    #: For each step that touches it, the number of the row as that step computes it.
    steps: Mapping[int, Expr]
    #: The counters of those steps' loops. The first loop writes it, and the others only read it.
    counters: Sequence[Buffer]


def find_tapes(plan: Plan) -> Iterator[Tape]:
    """The tapes of *plan* that have more than two rows."""
    items = list(walk(plan.control))
    loops = [each for each in items if isinstance(each, Repeat)]
    counters = {load(each.counter, ix.fixed(0)): each.counter for each in loops}
    pinned = {x for each in loops for x in (each.count, each.flag)}
    pinned |= {each.index for each in items if isinstance(each, Choose)}
    users: defaultdict[Buffer, list[int]] = defaultdict(list)
    for number in (each.step for each in items if isinstance(each, Run)):
        for buffer in plan.kernels[number].buffers:
            users[buffer].append(number)
    for buffer in (x for block in plan.blocks for x in block if x not in pinned):
        found = {k: _row_number(plan.kernels[k], buffer, counters) for k in users[buffer]}
        steps = {k: row for k, row in found.items() if row is not None}
        if len(steps) < len(found) or len(lengths := set(map(ix.extent, steps.values()))) != 1:
            continue
        counter_of = {k: counters[row.args[0]] for k, row in steps.items()}
        order = list(dict.fromkeys(counter_of.values()))
        writers = {counter_of[k] for k in steps if buffer in plan.kernels[k].written}
        if writers == {order[0]} and (rows := lengths.pop()) > 2:
            yield Tape(buffer, rows, steps, order)


def _row_number(step: Step, buffer: Buffer, counters: Mapping[Expr, Buffer]) -> Expr | None:
    """The index, made from a loop's counter, of the only row of *buffer* that *step* touches."""
    if not isinstance(step, Kernel):
        return None
    found = set()
    for element in (each for each in step.subexpressions if each.op == Load(buffer)):
        atoms = (atom for atom, _ in ix.terms_of(element.args[0])[0])
        row = next((x for x in atoms if isinstance(x.op, Lookup) and x.args[0] in counters), None)
        if row is None or buffer.size % ix.extent(row):
            return None
        low, high = ix.bounds(_within_row(element, row))
        if low < 0 or high >= buffer.size // ix.extent(row) or not _is_own_iteration(row):
            return None
        found.add(row)
    return found.pop() if len(found) == 1 else None


def _is_own_iteration(row: Expr) -> bool:
    """An index that may be out of range is clamped, and so could name another iteration's row."""
    return isinstance(row.op, Lookup) and row.op.in_bounds


def _within_row(element: Expr, row: Expr) -> Expr:
    assert isinstance(element.op, Load)
    return ix.affine([(element.args[0], 1), (row, -(element.op.buffer.size // ix.extent(row)))])


def _on_one_row(kernel: Kernel, tape: Buffer, number: Expr, row: Buffer) -> Kernel:
    """*kernel*, with the buffer *row* in place of the row of *tape* that has this *number*."""

    def change(x: Expr) -> Expr:
        return Expr(Load(row), [_within_row(x, number)], x.dtype) if x.op == Load(tape) else x

    return kernel.rewritten(change)


def with_tape_on_host(plan: Plan, tape: Tape, number: int) -> Plan:
    """*plan*, with *tape* in the :class:`HostCopy` that has this *number*."""
    whole, kernels = tape.buffer, list(plan.kernels)
    size = whole.size // tape.rows
    shape = whole.shape[1:] if whole.shape and whole.shape[0] == tape.rows else None
    row = Buffer(size, whole.dtype, "global", f"row{number}", shape, Reason.OFFLOADED_ROW)
    pairs = {counter: (replace(row), replace(row)) for counter in tape.counters}
    host = HostCopy(number, tape.rows, row.nbytes)
    for k, index in tape.steps.items():
        kernel, counter = kernels[k], index.args[0].op
        assert isinstance(kernel, Kernel)
        assert isinstance(counter, Load)
        kernels[k] = _on_one_row(kernel, whole, index, pairs[counter.buffer][0])

    def visit(item: Item[Buffer]) -> Block[Buffer]:
        if not isinstance(item, Repeat | Choose):
            return (item,)
        shared = tuple(each for each in item.shared if each is not whole)
        if isinstance(item, Choose):
            return (replace(item, branches=tuple(map(block, item.branches)), shared=shared),)
        loop = replace(item, body=block(item.body), shared=shared)
        if loop.counter not in pairs:
            return (loop,)
        arrange = _sending if loop.counter is tape.counters[0] else _fetching
        own = pairs[loop.counter]
        return arrange(replace(loop, shared=(*shared, *own)), host, *own)

    def block(items: Block[Buffer]) -> Block[Buffer]:
        return tuple(x for item in items for x in visit(item))

    return Plan.of(kernels, plan.inputs, plan.outputs, block(plan.control))


def _sending(loop: Repeat[Buffer], host: HostCopy, row: Buffer, sent: Buffer) -> Block[Buffer]:
    arrived = Await(sent, host)
    body = (*loop.body, arrived, Exchange(row, sent), Move(sent, host, True, loop.counter))
    return replace(loop, body=body), arrived


def _fetching(loop: Repeat[Buffer], host: HostCopy, row: Buffer, ahead: Buffer) -> Block[Buffer]:
    first = Move(ahead, host, False)
    if loop.reverse:
        first = Move(ahead, host, False, loop.count, (loop.trips or 0) - 1)
    arrived = Await(ahead, host)
    following = Move(ahead, host, False, loop.counter, -1 if loop.reverse else 1)
    body = (arrived, Exchange(row, ahead), following, *loop.body)
    return first, replace(loop, body=body), arrived
