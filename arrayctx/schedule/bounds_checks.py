"""Fuses a bounds check with its gather or scatter, so that the indices are read only once.

A check is a nest that finds the least and the greatest index, starting from the ends of the valid
range. Only an index outside that range can change the result. A gather or scatter that is not
vectorised has a branch for such an index anyway, so it can *host* the check at no cost::

    for i: y[i] = x[at[i]];  for i: low = min(low, at[i])
    # becomes
    for i: y[i] = x[at[i]]; if at[i] not in range(n): low = min(low, at[i])
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arrayctx.core.dtypes import INT64
from arrayctx.graph import Constant, Pointwise
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import (
    Below,
    Buffer,
    Expr,
    Lookup,
    Op,
    Reduction,
    call,
    convert,
    load,
    number,
    subexpressions,
)
from arrayctx.loopir.intrinsics import IF_OUTSIDE, USUAL_INDEX, branching
from arrayctx.loopir.kernel import (
    Arranger,
    Assign,
    For,
    Kernel,
    Nest,
    Statement,
    expressions,
    private_scalar,
)
from arrayctx.ops import Function
from arrayctx.schedule.options import LARGE_NEST
from arrayctx.schedule.tiling import Work

#: How many steps may lie between a check and the nest that takes it over.
MAX_DISTANCE = 8


class _Extreme(NamedTuple):
    """A reduction of a check. Its result is used only in a minimum or maximum with *end*."""

    reduction: Expr
    op: Reduction
    end: int


class _Step(NamedTuple):
    """Combines an index into *total* by *function*, if it lies outside ``range(length)``."""

    function: Function
    total: Expr
    length: int


def fuse_checks(work: Sequence[Work], arrange: Arranger) -> dict[int, list[Kernel]]:
    """The kernels for the position of each host. The position of its check gets none."""
    fused: dict[int, list[Kernel]] = {}
    nests = {k: each for k, each in enumerate(work) if isinstance(each, Nest)}
    for host, check in _hosts(work).items():
        if kernels := _fused(nests[host], nests[check], arrange):
            fused[host], fused[check] = kernels, []
    return fused


def _hosts(work: Sequence[Work]) -> dict[int, int]:
    """For the position of each nest that can host a check, the position of that check."""
    checks = {k: each for k, each in enumerate(work) if isinstance(each, Nest) and _extremes(each)}
    found: dict[int, int] = {}
    for at, check in checks.items():
        read = set(check.buffers) - check.written
        for k in range(max(at - MAX_DISTANCE, 0), min(at + MAX_DISTANCE + 1, len(work))):
            if k in found or k in checks or not isinstance(host := work[k], Nest):
                continue
            passed = (work[j] for j in range(min(k, at), max(k, at) + 1) if j != at)
            may_move = all(
                read.isdisjoint(x.written) and check.written.isdisjoint(x.buffers) for x in passed
            )
            if may_move and _lookups(host, check):
                found[k] = at
                break
    return found


def _fused(host: Nest, check: Nest, arrange: Arranger) -> list[Kernel] | None:
    """The kernels of *host*, and then those that combine its workers' extremes for *check*.

    The result is None if the indices are read in a vectorised loop, or in several kernels.
    """
    lookups = _lookups(host, check)
    indices = dict.fromkeys(index for index, _ in lookups.values())
    # A mark is an identity function, by which an index can be found again after the loop schedule.
    marks = {x: Function(f"mark{k}", np.asarray, None, {}, 0) for k, x in enumerate(indices)}
    kernels = arrange(host.substituted({x: call(mark, x) for x, mark in marks.items()}))
    steps: dict[Op, list[_Step]] = {Pointwise(mark): [] for mark in marks.values()}
    reading = [k for k, x in enumerate(kernels) if any(e.op in steps for e in x.subexpressions)]
    if len(reading) != 1 or not _stays_scalar((kernel := kernels[reading[0]]).body, steps):
        return None

    start, finish, results = [], [], {}
    each_worker = ix.loop("r0", 0, kernel.workers)
    for (reduction, op, end), (index, length) in lookups.items():
        total, partial = private_scalar(INT64), Buffer(kernel.workers, INT64)
        steps[Pointwise(marks[index])].append(_Step(IF_OUTSIDE[op.function.name], total, length))
        start.append(Assign(total, number(end, INT64)))
        finish.append(Assign(load(partial, kernel.worker or ix.fixed(0)), total))
        whole = Expr(Reduction(op.function, (each_worker,)), [load(partial, each_worker)], INT64)
        results[reduction] = convert(whole, reduction.dtype)
    kernel = replace(kernel, body=(*start, *_with_steps(kernel.body, steps), *finish))
    kernel = kernel.rewritten(lambda x: branching(x) if x.args and x.args[0].op in steps else x)
    kernels[reading[0]] = kernel.rewritten(lambda x: x.args[0] if x.op in steps else x)
    return [*kernels, *arrange(check.substituted(results))]


def _extremes(nest: Nest) -> list[_Extreme]:
    """The reductions of *nest*, if it is a check of large arrays."""
    if nest.loops or any(x.inner for x in nest.assignments) or nest.iterations < LARGE_NEST:
        return []
    found = []
    for reduction in nest.reductions:
        op, users = reduction.op, [x for x in nest.subexpressions if reduction in x.args]
        assert isinstance(op, Reduction)
        is_stored = any(each.value is reduction for each in nest.assignments)
        fits = reduction.dtype.kind in "iu" and np.can_cast(reduction.dtype, INT64)
        if is_stored or not fits or op.function.name not in IF_OUTSIDE or len(users) > 1:
            return []
        end = users[0].args[-1].op
        if users[0].op != Pointwise(op.function) or not isinstance(end, Constant):
            return []
        found.append(_Extreme(reduction, op, int(end.value.real)))
    return found


def _lookups(host: Nest, check: Nest) -> dict[_Extreme, tuple[Expr, int]]:
    """For each reduction of *check*, the same index in *host*, and the length that it indexes.

    The result is empty unless *host* reads every index of every reduction.
    """
    # Index-set splitting drops the side of such a choice that is not taken, with its indices.
    if any(isinstance(x.op, Below) for x in host.subexpressions):
        return {}
    found, extremes = {}, _extremes(check)
    lookups = ((x.args[0], x.op.length) for x in host.subexpressions if isinstance(x.op, Lookup))
    for index, length in (each for each in lookups if each[0].bounds is None):
        loops = sorted(index.loops, key=ix.name)
        for each in extremes:
            covers = each.end <= 0 if each.op.function.name == "minimum" else each.end >= length - 1
            if covers and list(map(ix.bounds, each.op.loops)) == list(map(ix.bounds, loops)):
                renamed = dict(zip(each.op.loops, loops, strict=True))
                if ix.substitute(each.reduction.args, renamed) == [index]:
                    found[each] = index, length
    indices = {index for index, _ in found.values()}
    is_nested = not indices.isdisjoint(subexpressions(y for x in indices for y in x.args))
    return found if len(found) == len(extremes) and not is_nested else {}


def _outside_loops(body: Sequence[Statement]) -> list[Expr]:
    """The expressions of *body* that lie in none of its loops."""
    return subexpressions(expressions(each for each in body if isinstance(each, Assign)))


def _stays_scalar(body: Sequence[Statement], marks: Mapping[Op, object]) -> bool:
    """Whether all marked indices are in assignments that would not be vectorised."""
    for loop in (each for each in body if isinstance(each, For)):
        if any(x.op in marks for x in subexpressions([loop.start, loop.stop])):
            return False
        ops = {x.op for x in _outside_loops(loop.body)}
        is_outer = any(isinstance(each, For) for each in loop.body)
        is_scalar = loop.scalar or is_outer or Pointwise(USUAL_INDEX) in ops
        if not ((is_scalar or ops.isdisjoint(marks)) and _stays_scalar(loop.body, marks)):
            return False
    return True


def _with_steps(body: Sequence[Statement], steps: Mapping[Op, list[_Step]]) -> Iterator[Statement]:
    """*body*, and after it the *steps* for each marked index, at each depth of loops."""
    for each in body:
        if isinstance(each, For):
            yield replace(each, body=tuple(_with_steps(each.body, steps)))
        else:
            yield each
    for index in _outside_loops(body):
        for function, total, length in steps.get(index.op, ()):
            yield Assign(total, call(function, total, convert(index, INT64), ix.fixed(length)))
