"""Offloading: keeps long-lived temporaries in the host's memory while no kernel needs them.

It takes a plan, and gives one with :class:`~arrayctx.loopir.control.Move` items that needs less
of the device's memory. Of a tape, which loops write and read a row at a time, two rows stay on the
device. One travels while the kernels work on the other::

    repeat {tape[i] = u; ...};  repeat in reverse {... tape[i] ...}
    # becomes
    repeat {row = u; ...; await; exchange(row, sent); send sent to tape[i]}
    fetch tape[last]
    repeat in reverse {await; exchange(row, next); fetch tape[i - 1]; ... row ...}

Any other temporary that lies idle outside the loops is sent whole, and fetched a step ahead.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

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
    renamed,
    walk,
)
from arrayctx.loopir.expr import Buffer, Expr, Load, Lookup, Op, load
from arrayctx.loopir.kernel import Kernel, Step, substitute
from arrayctx.schedule.memory import assign_blocks, buffers_in_use, total_bytes
from arrayctx.schedule.plan import Plan
from arrayctx.schedule.reasons import Reason

#: By how many steps a move of a whole temporary overlaps the kernels, if there is room for that.
LEADS = (1, 0)
#: The shares of the limit that the living temporaries are offered in turn. Blocks take more.
SHARES = (1, 0.9, 0.75, 0.5, 0)


def offloaded(plan: Plan, limit: int) -> Plan:
    """*plan* with as few moves as bring its temporaries within *limit*, or else near to it."""
    numbers = itertools.count()
    for tape in sorted(_tapes(plan), key=lambda each: -each.buffer.nbytes):
        if plan.temporary_bytes <= limit:
            break
        plan = _in_rows(plan, tape, next(numbers))
    best, first = plan, next(numbers)
    for lead, share in itertools.product(LEADS, SHARES):
        if best.temporary_bytes <= limit:
            break
        swapped = _swapped(plan, _gaps_to_use(plan, int(share * limit), lead), lead, first)
        best = min(best, swapped, key=lambda each: each.temporary_bytes)
    return best


class _Tape(NamedTuple):
    """A temporary of which each trip of a loop touches only its own row."""

    buffer: Buffer
    rows: int
    #: For each step that touches it, the number of the row as that step computes it.
    steps: Mapping[int, Expr]
    #: The counters of those steps' loops. The first loop writes it, and the others only read it.
    counters: Sequence[Buffer]


def _tapes(plan: Plan) -> Iterator[_Tape]:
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
            yield _Tape(buffer, rows, steps, order)


def _row_number(step: Step, buffer: Buffer, counters: Mapping[Expr, Buffer]) -> Expr | None:
    """The index, made from a loop's counter, of the only row of *buffer* that *step* touches."""
    if not isinstance(step, Kernel):
        return None
    found = set()
    for entry in _entries(step, buffer):
        atoms = (atom for atom, _ in ix.terms_of(entry.args[0])[0])
        row = next((x for x in atoms if isinstance(x.op, Lookup) and x.args[0] in counters), None)
        if row is None or buffer.size % ix.extent(row):
            return None
        low, high = ix.bounds(_within_row(entry, row))
        if low < 0 or high >= buffer.size // ix.extent(row) or not _is_own_trip(row):
            return None
        found.add(row)
    return found.pop() if len(found) == 1 else None


def _is_own_trip(row: Expr) -> bool:
    """An index that may be out of range is clamped, and so could name another trip's row."""
    return isinstance(row.op, Lookup) and row.op.in_bounds


def _entries(kernel: Kernel, buffer: Buffer) -> list[Expr]:
    return [each for each in kernel.subexpressions if each.op == Load(buffer)]


def _within_row(entry: Expr, row: Expr) -> Expr:
    assert isinstance(entry.op, Load)
    return ix.affine([(entry.args[0], 1), (row, -(entry.op.buffer.size // ix.extent(row)))])


def _in_rows(plan: Plan, tape: _Tape, number: int) -> Plan:
    """*plan*, with *tape* on the host."""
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
        present = Load(pairs[counter.buffer][0])
        while entries := _entries(kernel, whole):  # One may be in the address of another.
            moved = {x: Expr(present, [_within_row(x, index)], x.dtype) for x in entries}
            kernel = replace(kernel, body=substitute(kernel.body, moved))
        kernels[k] = kernel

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


class _Gap(NamedTuple):
    """Two items of the outermost block that use a temporary, with none between them that does."""

    buffer: Buffer
    before: int
    after: int


def _gaps_to_use(plan: Plan, limit: int, lead: int) -> list[_Gap]:
    """Wherever more than *limit* is alive, what is large and idle for longest leaves first."""
    external = {*plan.inputs, *plan.outputs}
    uses = [list(buffers_in_use((item,), plan.kernels)) for item in plan.control]
    places: defaultdict[Buffer, list[int]] = defaultdict(list)
    for position, own in enumerate(uses):
        for buffer in dict.fromkeys(itertools.chain(*own)):
            if buffer.space == "global" and buffer not in external:
                places[buffer].append(position)
    lasting = {buffer: at for buffer, at in places.items() if at[1:]}
    external.update(lasting)
    alive = np.array([total_bytes(assign_blocks(own, external)) for own in uses], np.int64)
    starting: defaultdict[int, list[_Gap]] = defaultdict(list)
    for buffer, at in lasting.items():
        alive[at[0] : at[-1] + 1] += buffer.nbytes
        for before, after in itertools.pairwise(at):
            starting[before + 1 + lead].append(_Gap(buffer, before, after))
    idle: list[_Gap] = []
    chosen = []
    for position in range(len(uses)):
        idle = [x for x in idle + starting[position] if position < x.after - lead and x.buffer.size]
        if alive[position] > limit:
            idle.sort(key=lambda gap: gap.buffer.nbytes * (gap.after - position))
        while alive[position] > limit and idle:
            chosen.append(gap := idle.pop())
            alive[gap.before + 1 + lead : gap.after - lead] -= gap.buffer.nbytes
    return chosen


def _swapped(plan: Plan, gaps: Sequence[_Gap], lead: int, first_number: int) -> Plan:
    """*plan*, in which a temporary leaves in each of the *gaps*, and comes back as a new one."""
    leaving: defaultdict[int, list[Item[Buffer]]] = defaultdict(list)
    coming: defaultdict[int, list[Item[Buffer]]] = defaultdict(list)
    successors: defaultdict[int, dict[Buffer, Buffer]] = defaultdict(dict)
    latest: dict[Buffer, Buffer] = {}
    for number, gap in enumerate(sorted(gaps, key=lambda gap: gap.before), first_number):
        old, host = latest.get(gap.buffer, gap.buffer), HostCopy(number, 1, gap.buffer.nbytes)
        new = replace(old, reason=Reason.FETCHED)
        latest[gap.buffer] = successors[gap.after][gap.buffer] = new
        leaving[gap.before].append(Move(old, host, True))
        leaving[gap.before + lead].append(Await(old, host))
        coming[gap.after - lead].append(Move(new, host, False))
        coming[gap.after].append(Await(new, host))

    kernels, control, names = list(plan.kernels), list[Item[Buffer]](), dict[Buffer, Buffer]()

    def present(buffer: Buffer) -> Buffer:
        return names.get(buffer, buffer)

    for position, item in enumerate(plan.control):
        names |= successors[position]
        for each in walk((item,)):
            if isinstance(each, Run):
                kernels[each.step] = _with_buffers(kernels[each.step], names)
        control += [*coming[position], *renamed((item,), present), *leaving[position]]
    return Plan.of(kernels, plan.inputs, plan.outputs, tuple(control))


def _with_buffers(step: Step, names: Mapping[Buffer, Buffer]) -> Step:
    if isinstance(step, Kernel):
        moved: dict[Op, Op] = {Load(x): Load(names[x]) for x in step.buffers if x in names}
        return replace(step, body=substitute(step.body, {}, moved)) if moved else step
    operands, results = (
        tuple(names.get(x, x) for x in each) for each in (step.operands, step.results)
    )
    return replace(step, operands=operands, results=results)
