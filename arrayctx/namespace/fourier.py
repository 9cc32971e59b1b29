"""The routines of ``actx.np.fft``."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import FLOAT32, FLOAT64, DType, inexact_dtype, supported_dtype
from arrayctx.core.shapes import AxesLike, integers, is_several, one_axis
from arrayctx.graph import Node, Pointwise, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.library.fourier import Kind, Norm, Scaling, transform
from arrayctx.namespace.routine import routine
from arrayctx.namespace.standard import Device

Lengths = Sequence[SupportsIndex | None] | None
Axes = Sequence[SupportsIndex] | None
#: For each axis that is transformed, in order, its number and its number of points.
_Steps = list[tuple[int, int]]


def _scaling(norm: Norm | None, is_inverse: bool) -> Scaling:
    powers = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
    if norm not in powers:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return 1 - powers[norm] if is_inverse else powers[norm]


def _steps(a: Node, s: Lengths, axes: Axes, is_halved: bool = False) -> _Steps:
    """Read *s* and *axes* as NumPy does. If *is_halved*, the last axis has half of the modes."""
    if not all(each is None or is_several(each) for each in (s, axes)):
        raise TypeError(f"s and axes must be sequences of integers, not {s!r} and {axes!r}")
    if axes is None:
        axes = range(a.ndim) if s is None else range(-len(s), 0)
    lengths = [None] * len(axes) if s is None else s
    if len(lengths) != len(axes):
        raise ValueError(f"the shape {s} and the axes {axes} have different lengths")
    steps = []
    for position, (n, axis) in enumerate(zip(lengths, axes, strict=True), 1):
        given = a.shape[one_axis(axis, a.ndim)]
        default = 2 * (given - 1) if is_halved and position == len(axes) else given
        points = default if n is None else given if n == -1 else operator.index(n)
        steps.append((one_axis(axis, a.ndim), _at_least_one(points)))
    return steps


def _one_step(a: Node, n: SupportsIndex | None, axis: SupportsIndex, is_halved: bool) -> _Steps:
    return _steps(a, [None if n is None else _at_least_one(operator.index(n))], [axis], is_halved)


def _at_least_one(points: int) -> int:
    if points < 1:
        raise ValueError(f"Invalid number of FFT data points ({points}) specified.")
    return points


def _resized(a: Node, steps: _Steps) -> Node:
    """*a*, cropped or padded with zeros."""
    for axis, points in steps:
        missing = (*a.shape[:axis], max(points - a.shape[axis], 0), *a.shape[axis + 1 :])
        kept = build.slice_axis(a, axis, slice(points))
        a = build.concatenate([kept, build.full(missing, 0, a.dtype)], axis)
    return a


def _as_complex(a: Node) -> Node:
    return cast(a, np.result_type(inexact_dtype(a.dtype), 1j))


def _prescaled(a: Node, steps: _Steps, scaling: Scaling) -> tuple[Node, Scaling]:
    """Move the scaling in front of the transform, where it fuses with the loop that computes *a*.

    This returns the new operand and the scaling that remains. It is done only if the factor is a
    power of two, which changes no bit of the result.
    """
    points = math.prod(n for _, n in steps)
    if scaling == 1 and isinstance(a.op, Pointwise) and points.bit_count() == 1:
        return pointwise("multiply", a, 1 / points), 0.0
    return a, scaling


def _complex(a: Node, kind: Kind, steps: _Steps, scaling: Scaling) -> Node:
    """A complex transform. As in NumPy the last step is first, which matters if axes repeat."""
    if not steps:
        return a
    a, scaling = _prescaled(_as_complex(a), steps, scaling)
    for group in [[step] for step in steps[::-1]] if len(dict(steps)) < len(steps) else [steps]:
        a = transform(_resized(a, group), kind, sorted(dict(group)), scaling)
    return a


def _from_real(a: Node, steps: _Steps, scaling: Scaling) -> Node:
    if a.dtype.kind == "c":
        raise TypeError(f"this transform takes real numbers, not {a.dtype}: use fft, or x.real")
    if not steps:
        raise IndexError("a real transform needs at least one axis")
    if len(dict(steps)) < len(steps):
        return _complex(_from_real(a, steps[-1:], scaling), "fft", steps[:-1], scaling)
    signal, scaling = _prescaled(cast(a, inexact_dtype(a.dtype)), steps, scaling)
    return transform(_resized(signal, steps), "rfft", [axis for axis, _ in steps], scaling)


def _to_real(a: Node, steps: _Steps, scaling: Scaling) -> Node:
    if not steps:
        raise IndexError("a real transform needs at least one axis")
    axis, points = steps[-1]
    a, scaling = _prescaled(_as_complex(a), steps, scaling)
    modes = _complex(a, "ifft", steps[-2::-1], scaling)
    return transform(_resized(modes, [(axis, points // 2 + 1)]), "irfft", [axis], scaling, points)


@routine(np.fft.fft)
def fft(
    a: Node,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm | None = None,
    out: None = None,
) -> Node:
    """The discrete Fourier transform along an axis, which is cropped or padded to *n* points."""
    return _complex(a, "fft", _one_step(a, n, axis, False), _scaling(norm, False))


@routine(np.fft.ifft)
def ifft(
    a: Node,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm | None = None,
    out: None = None,
) -> Node:
    """The inverse of :func:`fft`."""
    return _complex(a, "ifft", _one_step(a, n, axis, False), _scaling(norm, True))


@routine(np.fft.rfft)
def rfft(
    a: Node,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm | None = None,
    out: None = None,
) -> Node:
    """The modes of a real signal whose frequencies are not negative."""
    return _from_real(a, _one_step(a, n, axis, False), _scaling(norm, False))


@routine(np.fft.irfft)
def irfft(
    a: Node,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm | None = None,
    out: None = None,
) -> Node:
    """The inverse of :func:`rfft`. Its length is even unless *n* says otherwise."""
    return _to_real(a, _one_step(a, n, axis, True), _scaling(norm, True))


@routine(np.fft.hfft)
def hfft(
    a: Node,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm | None = None,
    out: None = None,
) -> Node:
    """The real spectrum of a Hermitian signal, of which *a* is the first half."""
    return _to_real(
        pointwise("conjugate", _as_complex(a)), _one_step(a, n, axis, True), _scaling(norm, False)
    )


@routine(np.fft.ihfft)
def ihfft(
    a: Node,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm | None = None,
    out: None = None,
) -> Node:
    """The inverse of :func:`hfft`."""
    return pointwise("conjugate", _from_real(a, _one_step(a, n, axis, False), _scaling(norm, True)))


@routine(np.fft.fftn)
def fftn(
    a: Node, s: Lengths = None, axes: Axes = None, norm: Norm | None = None, out: None = None
) -> Node:
    """The transform along several axes, by default all, with the lengths *s*."""
    return _complex(a, "fft", _steps(a, s, axes), _scaling(norm, False))


@routine(np.fft.ifftn)
def ifftn(
    a: Node, s: Lengths = None, axes: Axes = None, norm: Norm | None = None, out: None = None
) -> Node:
    """The inverse of :func:`fftn`."""
    return _complex(a, "ifft", _steps(a, s, axes), _scaling(norm, True))


@routine(np.fft.rfftn)
def rfftn(
    a: Node, s: Lengths = None, axes: Axes = None, norm: Norm | None = None, out: None = None
) -> Node:
    """:func:`fftn` of a real signal, with half of the modes along the last of the axes."""
    return _from_real(a, _steps(a, s, axes), _scaling(norm, False))


@routine(np.fft.irfftn)
def irfftn(
    a: Node, s: Lengths = None, axes: Axes = None, norm: Norm | None = None, out: None = None
) -> Node:
    """The inverse of :func:`rfftn`. The last length is even unless *s* says otherwise."""
    return _to_real(a, _steps(a, s, axes, True), _scaling(norm, True))


@routine(np.fft.fft2)
def fft2(
    a: Node, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm | None = None, out: None = None
) -> Node:
    """The transform along several axes, by default the last two, with the lengths *s*."""
    return fftn(a, s, axes, norm)


@routine(np.fft.ifft2)
def ifft2(
    a: Node, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm | None = None, out: None = None
) -> Node:
    """The inverse of :func:`fft2`."""
    return ifftn(a, s, axes, norm)


@routine(np.fft.rfft2)
def rfft2(
    a: Node, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm | None = None, out: None = None
) -> Node:
    """:func:`fft2` of a real signal, with half of the modes along the last of the axes."""
    return rfftn(a, s, axes, norm)


@routine(np.fft.irfft2)
def irfft2(
    a: Node, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm | None = None, out: None = None
) -> Node:
    """The inverse of :func:`rfft2`. The last length is even unless *s* says otherwise."""
    return irfftn(a, s, axes, norm)


def _frequencies(modes: Node, n: int, d: Node, dtype: DTypeLike | None) -> Node:
    spacing = pointwise("divide", 1.0, pointwise("multiply", n, d))
    result = pointwise("multiply", modes, spacing)
    return result if dtype is None else cast(result, _real_floating(dtype))


def _real_floating(dtype: DTypeLike) -> DType:
    if (found := supported_dtype(dtype)) not in (FLOAT32, FLOAT64):
        raise ValueError(f"frequencies need a real floating dtype, not {found}")
    return found


def _points(n: object) -> int:
    if not isinstance(n, SupportsIndex):
        raise ValueError(f"n should be an integer, not {n!r}")
    if (points := operator.index(n)) == 0:
        raise ZeroDivisionError("there are no frequencies for 0 points")
    return _at_least_one(points)


@routine(None, weak=True)
def fftfreq(
    n: SupportsIndex,
    d: Node | None = None,
    device: Device = None,
    *,
    dtype: DTypeLike | None = None,
) -> Node:
    """The frequencies of the modes of *n* points that are *d* apart, by default 1."""
    points = _points(n)
    k = build.iota(points)
    modes = build.where(
        pointwise("less", k, (points + 1) // 2), k, pointwise("subtract", k, points)
    )
    return _frequencies(modes, points, d or build.constant(1.0), dtype)


@routine(None, weak=True)
def rfftfreq(
    n: SupportsIndex,
    d: Node | None = None,
    device: Device = None,
    *,
    dtype: DTypeLike | None = None,
) -> Node:
    """The frequencies of the modes that :func:`rfft` gives."""
    points = _points(n)
    return _frequencies(build.iota(points // 2 + 1), points, d or build.constant(1.0), dtype)


def _shifted(x: Node, axes: AxesLike, direction: int) -> Node:
    for each in range(x.ndim) if axes is None else integers(axes):
        axis = one_axis(each, x.ndim)
        x = build.roll(x, axis, direction * (x.shape[axis] // 2))
    return x


@routine(np.fft.fftshift)
def fftshift(x: Node, axes: AxesLike = None) -> Node:
    """*x* with the zero frequency in the middle of some axes, by default of all."""
    return _shifted(x, axes, 1)


@routine(np.fft.ifftshift)
def ifftshift(x: Node, axes: AxesLike = None) -> Node:
    """The inverse of :func:`fftshift`."""
    return _shifted(x, axes, -1)
