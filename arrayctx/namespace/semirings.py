"""Sums of exponentials, and contractions in which other operations stand for sums and products."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from arrayctx.core.dtypes import BOOL, INT64, inexact_dtype
from arrayctx.core.shapes import AxesLike, removed_axes
from arrayctx.graph import Einsum, Node, build
from arrayctx.graph.build import cast, pointwise, where
from arrayctx.graph.inference import label_lengths, make_node
from arrayctx.graph.primitives import StopGradient
from arrayctx.namespace.einsums import einsum
from arrayctx.namespace.pointwise import real
from arrayctx.namespace.routine import routine
from arrayctx.namespace.shape import expand_dims

Semiring: TypeAlias = Literal["log", "max-plus", "min-plus"]


@routine(None, on_scalars=True, collapse="flatten")
def logsumexp(a: Node, axis: AxesLike = None, *, keepdims: bool = False) -> Node:
    """``log(sum(exp(a)))`` over some axes, without overflow. For no entries it is ``-inf``."""
    axes = removed_axes(axis, a.ndim)
    result = _log_sum(cast(a, inexact_dtype(a.dtype)), axes)
    return expand_dims(result, axes) if keepdims else result


def _log_sum(x: Node, axes: Sequence[int]) -> Node:
    """``logsumexp`` over *axes*.

    The terms that equal the maximum are counted separately, and the others go through ``log1p``, so
    that tiny terms are not lost to rounding.
    """
    if not axes:
        return x
    peak = make_node(StopGradient(), [build.reduce("maximum", real(x), axes)])
    shift = where(pointwise("isfinite", peak), peak, 0)
    below = pointwise("subtract", x, expand_dims(shift, tuple(axes)))
    is_peak = cast(pointwise("equal", below, 0), x.dtype)
    rest = build.reduce("add", pointwise("subtract", pointwise("exp", below), is_peak), axes)
    excess = pointwise("add", rest, pointwise("subtract", build.reduce("add", is_peak, axes), 1))
    # Where all terms are -inf, the logarithm's derivative must not be taken at zero.
    excess = where(pointwise("equal", peak, -math.inf), 0, excess)
    return pointwise("add", pointwise("log1p", excess), peak)


_SUMS: dict[str, Callable[[Node, Sequence[int]], Node]] = {
    "log": _log_sum,
    "max-plus": functools.partial(build.reduce, "maximum"),
    "min-plus": functools.partial(build.reduce, "minimum"),
}


class _Factor(NamedTuple):
    node: Node
    labels: tuple[int, ...]


@routine(None)
def semiring_einsum(subscripts: str, semiring: Semiring, /, *operands: Node) -> Node:
    """An einsum that adds where the plain one multiplies, and sums as *semiring* says.

    The labels are eliminated one at a time, each time the one whose sum has the fewest terms.
    """
    if semiring not in _SUMS:
        raise ValueError(f"einsum: semiring must be None or one of {list(_SUMS)}, not {semiring!r}")
    total, plain = _SUMS[semiring], einsum(subscripts, *operands)
    dtype = INT64 if plain.dtype == BOOL else plain.dtype
    if semiring == "log":
        dtype = inexact_dtype(dtype)
    elif dtype.kind == "c":
        raise TypeError(f"einsum: the {semiring} semiring needs real numbers, not {dtype}")
    if not isinstance(op := plain.op, Einsum):
        return total(build.full((0, *plain.shape), 0, dtype), [0])
    lengths = label_lengths(op, plain.inputs)

    def labels_of(factors: Sequence[_Factor]) -> tuple[int, ...]:
        return tuple(sorted({label for each in factors for label in each.labels}))

    def having(label: int) -> list[_Factor]:
        return [each for each in factors if label in each.labels]

    def product(factors: Sequence[_Factor], labels: Sequence[int]) -> Node:
        shape = tuple(lengths[k] for k in labels)
        spread = [build.relabel(x, own, labels, shape) for x, own in factors]
        return functools.reduce(functools.partial(pointwise, "add"), spread)

    pairs = zip(plain.inputs, op.operands, strict=True)
    factors = [_Factor(cast(x, dtype), own) for x, own in pairs]
    while summed := [k for k in labels_of(factors) if k not in op.output]:
        label = min(summed, key=lambda k: math.prod(lengths[j] for j in labels_of(having(k))))
        taken, factors = having(label), [each for each in factors if label not in each.labels]
        labels, needed = labels_of(taken), {*op.output, *labels_of(factors)}
        axes = [axis for axis, k in enumerate(labels) if k not in needed]
        kept = tuple(k for k in labels if k in needed)
        factors.append(_Factor(total(product(taken, labels), axes), kept))
    return product(factors, op.output)
