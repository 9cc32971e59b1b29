"""Offloading: keeps long-lived temporaries in the host's memory while no kernel needs them.

It takes a plan, and gives one with :class:`~arrayctx.loopir.control.Move` items that needs less
of the device's memory. The tapes of loops go first, by :mod:`.tape_offloading`. Any other temporary
that lies idle outside the loops is then swapped out whole, and fetched a step ahead::

    t = f(x); ...; y = g(t)
    # becomes
    t = f(x); send t; ...; fetch t; ...; await; y = g(t)
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arrayctx.loopir.control import (
    Await,
    HostCopy,
    Item,
    Move,
    Run,
    renamed,
    walk,
)
from arrayctx.loopir.expr import Buffer
from arrayctx.schedule.memory import assign_blocks, buffers_in_use, total_bytes
from arrayctx.schedule.plan import Plan
from arrayctx.schedule.reasons import Reason
from arrayctx.schedule.tape_offloading import find_tapes, with_tape_on_host

#: By how many steps a move overlaps the kernels. Each value is tried in turn.
LEADS = (1, 0)
#: The share of the limit that live temporaries may take. Shared blocks need more than their live
#: buffers do, so smaller shares are tried in turn.
SHARES = (1, 0.9, 0.75, 0.5, 0)


def offloaded(plan: Plan, limit: int) -> Plan:
    """*plan* with the fewest moves that bring its temporaries within *limit*, or near to it."""
    numbers = itertools.count()
    for tape in sorted(find_tapes(plan), key=lambda each: -each.buffer.nbytes):
        if plan.temporary_bytes <= limit:
            break
        plan = with_tape_on_host(plan, tape, next(numbers))
    best, first = plan, next(numbers)
    for lead, share in itertools.product(LEADS, SHARES):
        if best.temporary_bytes <= limit:
            break
        swapped = _swapped(plan, _gaps_to_use(plan, int(share * limit), lead), lead, first)
        best = min(best, swapped, key=lambda each: each.temporary_bytes)
    return best


class _Gap(NamedTuple):
    """Two items of the outermost block that use a temporary, with none between them that does."""

    buffer: Buffer
    before: int
    after: int


def _gaps_to_use(plan: Plan, limit: int, lead: int) -> list[_Gap]:
    """The gaps in which temporaries must leave, for no more than *limit* bytes to be live.

    As in Belady's algorithm the one that stays idle for longest leaves first, weighted by its size.
    """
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
                kernels[each.step] = kernels[each.step].with_buffers(names)
        control += [*coming[position], *renamed((item,), present), *leaving[position]]
    return Plan.of(kernels, plan.inputs, plan.outputs, tuple(control))
