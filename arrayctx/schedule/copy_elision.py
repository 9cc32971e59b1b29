"""Copy elision: drops the copy of a buffer that nothing needs afterwards, and uses that buffer.

An update, a scatter and a loop all start with a copy of what they change::

    new = copy(old); new[k] = x; y = old[0]
    # becomes
    y = old[0]; old[k] = x
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Sequence

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Load
from arrayctx.loopir.kernel import Nest, NestOrInvocation
from arrayctx.schedule.donation import is_in_place_safe, with_buffers_reused


def elide_copies(
    steps: Sequence[NestOrInvocation],
    external: Collection[Buffer],
    donated: Collection[Buffer],
    outputs: Sequence[Buffer],
) -> tuple[list[NestOrInvocation], list[Buffer]]:
    """*steps* without needless copies, and the new *outputs*.

    The *external* buffers come from outside, and only the *donated* among them may change.
    """
    kept = {*outputs, *(each for each in external if each not in donated)}
    pending, done = deque(steps), list[NestOrInvocation]()
    uses = Counter(buffer for step in steps for buffer in step.buffers)
    renamed: dict[Buffer, Buffer] = {}
    deferred: set[int] = set()  # The copies whose source's readers have been moved before them.
    while pending:
        step = pending.popleft()
        pair = _copied(step)
        if pair and pair[0] not in kept and pair[1] not in external:
            source, target = pair
            readers = _take_readers(pending, source, target, uses[source] - 1, id(step) in deferred)
            if readers:
                deferred.add(id(step))
                pending.extendleft([step, *reversed(readers)])
                continue
            if readers is not None:
                renamed[target] = renamed.get(source, source)
                uses[target] -= 1
                continue
        uses.subtract(step.buffers)
        done.append(step)
    return [with_buffers_reused(x, renamed) for x in done], [renamed.get(x, x) for x in outputs]


def _copied(step: NestOrInvocation) -> tuple[Buffer, Buffer] | None:
    """The source and the target, if *step* does nothing but copy one to the other."""
    if not (isinstance(step, Nest) and len(step.assignments) == 1):
        return None
    value, target = step.assignments[0].value, step.assignments[0].target
    if not (isinstance(value.op, Load) and isinstance(target.op, Load)):
        return None
    whole = (ix.position(step.loops),)
    pair = value.op.buffer, target.op.buffer
    is_whole = all(x.size == ix.iterations(step.loops) and x.space == "global" for x in pair)
    return pair if is_whole and value.args == target.args == whole else None


def _take_readers(
    pending: deque[NestOrInvocation], source: Buffer, target: Buffer, count: int, must_stay: bool
) -> list[NestOrInvocation] | None:
    """Remove from *pending* the *count* steps that read *source*, with all that they need.

    They are to run before the copy. The first step to change *target* stays, if it can do that in
    place. The result is None if a step would have to move, but needs *target* or *must_stay*.
    """
    window: list[NestOrInvocation] = []
    for step in pending:
        if not count:
            break
        window.append(step)
        count -= source in step.buffers
    first = next((step for step in window if target in step.buffers), None)
    is_in_place = first and target in first.written and is_in_place_safe(first, source, target)
    exempt = first if is_in_place else None
    needed: set[Buffer] = set()
    moved: list[NestOrInvocation] = []
    for step in reversed(window):
        if (source in step.buffers and step is not exempt) or not needed.isdisjoint(step.written):
            if must_stay or target in step.buffers:
                return None
            needed.update(step.buffers)
            moved.append(step)
    taken = set(map(id, moved))
    rest = [step for step in [pending.popleft() for _ in window] if id(step) not in taken]
    pending.extendleft(reversed(rest))
    return moved[::-1]
