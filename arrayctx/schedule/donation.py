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

from arrayctx.loopir.expr import Buffer, Expr, Load, subexpressions
from arrayctx.loopir.kernel import Assign, Invocation, Nest, NestOrInvocation, private_scalar, reads
from arrayctx.loopir.overlap import are_disjoint
from arrayctx.schedule.tile_groups import TileGroup
from arrayctx.schedule.tiling import Work, map_nests


def donate_buffers(
    steps: Sequence[Work],
    external: Collection[Buffer],
    donated: Sequence[Buffer],
    outputs: Sequence[Buffer],
) -> tuple[list[Work], list[Buffer]]:
    """*steps* and *outputs*, with donated buffers for outputs where that is safe.

    The *external* buffers come from outside. An output first tries the donated buffer that has
    its own position.
    """
    if not donated:
        return list(steps), list(outputs)
    last_read = {buffer: k for k, step in enumerate(steps) for buffer in step.buffers}
    first_write = {b: k for k, step in reversed(list(enumerate(steps))) for b in step.written}
    available = [each for each in donated if each not in outputs and each.space == "global"]
    tiled = {x for step in steps if isinstance(step, TileGroup) for x in step.written}
    reused: dict[Buffer, Buffer] = {}
    for output in sorted(
        (first_write.keys() & outputs) - set(external),
        key=lambda b: (first_write[b], outputs.index(b)),
    ):
        start = first_write[output]
        preferred = donated[outputs.index(output) :][:1]
        for candidate in sorted(available, key=lambda each: each not in preferred):
            end = last_read.get(candidate, -1)
            fits = (candidate.size, candidate.dtype) == (output.size, output.dtype)
            fits &= output not in tiled or candidate.shape == output.shape
            if fits and (
                end < start or (end == start and _may_overwrite(steps[end], candidate, output))
            ):
                reused[output] = candidate
                available.remove(candidate)
                break
    changed = [
        step.with_buffers(reused)
        if isinstance(step, Invocation)
        else map_nests(lambda nest: _nest_with_buffers_reused(nest, reused), step)
        for step in steps
    ]
    return changed, [reused.get(x, x) for x in outputs]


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
    nests = [_nest_with_buffers_reused(each, {target: source}) for each in step.nests]
    return step.with_nests(nests).is_sound


def is_in_place_safe(step: NestOrInvocation, source: Buffer, target: Buffer) -> bool:
    """Whether no iteration reads an element of *source* that another writes of *target*."""
    if isinstance(step, Invocation) or step.reductions or step.ordered:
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


def with_buffers_reused(step: NestOrInvocation, reused: dict[Buffer, Buffer]) -> NestOrInvocation:
    """*step* with each buffer in *reused* replaced. It may then read what it overwrites."""
    if isinstance(step, Nest):
        return _nest_with_buffers_reused(step, reused)
    return step.with_buffers(reused)


def _nest_with_buffers_reused(nest: Nest, reused: dict[Buffer, Buffer]) -> Nest:
    body = nest.assignments
    if len(body) > 1 and any(reused.get(each) in nest.buffers for each in nest.written):
        # Compute every value before overwriting anything.
        held = [private_scalar(each.value.dtype) for each in body]
        computing = map(Assign, held, [each.value for each in body])
        storing = map(Assign, [each.target for each in body], held)
        nest = replace(nest, assignments=(*computing, *storing))
    return nest.with_buffers(reused)
