"""Buffer donation: writes outputs into the memory of inputs that the caller has given up.

It takes the ordered nests, and replaces an output's buffer by a donated one of its size that
nothing reads afterwards. A time step then allocates nothing::

    for i: out[i] = 2 * x[i]
    # becomes
    for i: x[i] = 2 * x[i]
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Buffer, Expr, Load, Op, load, subexpressions
from arrayctx.loopir.kernel import Assign, Invocation, Nest, reads
from arrayctx.loopir.overlap import are_disjoint
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.schedule.tiling import Work

NestOrCall = Nest | Invocation


def donate_buffers(
    steps: Sequence[Work],
    fixed: Collection[Buffer],
    donated: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> tuple[list[Work], list[Buffer]]:
    """*steps* and *outputs*, with donated buffers for outputs where that is safe.

    The *fixed* buffers come from outside. An output first tries the one at its own position.
    """
    if not donated:
        return list(steps), list(outputs)
    last_read = {buffer: k for k, step in enumerate(steps) for buffer in step.buffers}
    first_write = {b: k for k, step in reversed(list(enumerate(steps))) for b in step.written}
    available = [each for each in donated if each not in outputs and each.space == "global"]
    tiled = {x for step in steps if isinstance(step, TileGroup) for x in step.written}
    reused: dict[Buffer, Buffer] = {}
    for output in sorted(
        (first_write.keys() & outputs) - set(fixed),
        key=lambda b: (first_write[b], outputs.index(b)),
    ):
        start = first_write[output]
        own = donated[outputs.index(output) :][:1]
        for candidate in sorted(available, key=lambda each: each not in own):
            end = last_read.get(candidate, -1)
            fits = (candidate.size, candidate.dtype) == (output.size, output.dtype)
            fits &= output not in tiled or candidate.shape == output.shape
            if fits and (
                end < start or (end == start and _may_overwrite(steps[end], candidate, output))
            ):
                reused[output] = candidate
                available.remove(candidate)
                break
    return [_replaced(step, reused) for step in steps], [reused.get(x, x) for x in outputs]


def _may_overwrite(step: Work, source: Buffer, target: Buffer) -> bool:
    """Whether *step*, which is the last to read *source*, can write *target* in its place."""
    if not isinstance(step, TileGroup):
        return is_in_place_safe(step, source, target)
    read = max(k for k, each in enumerate(step.nests) if source in each.buffers)
    written = min(k for k, each in enumerate(step.nests) if target in each.written)
    if read > written or (
        read == written and not is_in_place_safe(step.nests[read], source, target)
    ):
        return False
    return step.with_nests([_on_other_buffers(x, {target: source}) for x in step.nests]).is_sound


def _replaced(step: Work, reused: dict[Buffer, Buffer]) -> Work:
    if isinstance(step, TileGroup):
        return step.with_nests([_on_other_buffers(each, reused) for each in step.nests])
    return with_buffers_replaced(step, reused)


def is_in_place_safe(step: NestOrCall, source: Buffer, target: Buffer) -> bool:
    """Whether no trip reads an entry of *source* that another trip writes of *target*."""
    if isinstance(step, Invocation) or step.folds or step.ordered:
        return False
    written = {each.target.args[0] for each in step.assignments if each.target.op == Load(target)}
    read = reads(step.assignments)
    if any(map(_is_indirect, written)):
        return False
    shape = target.shape or (target.size,)
    others = {expr.args[0] for expr in read if expr.op == Load(source)} - written
    return all(are_disjoint(x, y, shape) for x in others for y in written)


def _is_indirect(address: Expr) -> bool:
    return any(isinstance(expr.op, Load) and expr.loops for expr in subexpressions([address]))


def with_buffers_replaced(step: NestOrCall, reused: dict[Buffer, Buffer]) -> NestOrCall:
    """*step* on other buffers. It may then read what it overwrites."""
    if isinstance(step, Nest):
        return _on_other_buffers(step, reused)
    operands, results = (
        tuple(reused.get(b, b) for b in each) for each in (step.operands, step.results)
    )
    return replace(step, operands=operands, results=results)


def _on_other_buffers(step: Nest, reused: dict[Buffer, Buffer]) -> Nest:
    if reused.keys().isdisjoint(step.buffers):
        return step
    body = list(step.assignments)
    if len(body) > 1 and any(reused.get(each) in step.buffers for each in step.written):
        # Compute every value before overwriting anything.
        held = [load(Buffer(1, each.value.dtype, "private"), ix.fixed(0)) for each in body]
        body = [
            *map(Assign, held, [a.value for a in body]),
            *map(Assign, [a.target for a in body], held),
        ]
    moved: dict[Op, Op] = {Load(x): Load(reused[x]) for x in step.buffers if x in reused}
    return replace(step, assignments=tuple(body)).substituted({}, moved)
