"""Discrete Fourier transforms. On the host, NumPy's pocketfft computes them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from arrayctx.core.dtypes import FLOAT32, DType, HostArray, real_dtype
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, build
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.calls import call
from arrayctx.library import stockham
from arrayctx.library.lines import LineFunction, Task, Work, by_blocks

#: Named as NumPy's functions. ``rfft`` halves the last of its axes, and ``irfft`` has only one.
Kind: TypeAlias = Literal["fft", "ifft", "rfft", "irfft"]
#: A result is divided by the number of points to this power: 0, 0.5 or 1.
Scaling: TypeAlias = float
Norm: TypeAlias = Literal["backward", "ortho", "forward"]

_NORMS: tuple[Norm, ...] = ("backward", "ortho", "forward")


def transform(x: Node, kind: Kind, axes: Sequence[int], scaling: Scaling, points: int = 0) -> Node:
    """The transform of *x* along distinct *axes*. ``irfft`` needs the *points* of its result."""
    axes = tuple(axis % x.ndim - x.ndim for axis in axes)
    shape, dtype = list(x.shape), x.dtype
    if kind == "rfft":
        shape[axes[-1]], dtype = shape[axes[-1]] // 2 + 1, np.result_type(dtype, 1j)
    elif kind == "irfft":
        shape[axes[-1]], dtype = points, real_dtype(dtype)
    if 0 in shape:
        return build.full(tuple(shape), 0, dtype)
    operand, result = ArraySpec(x.shape, x.dtype), ArraySpec(tuple(shape), dtype)
    return call(Fourier((operand,), kind, axes, scaling, results=(result,)), [x])[0]


def is_own_conjugate(points: int, axis: int) -> Node:
    """A mask of the zero and Nyquist modes of a real signal, along a negative *axis*."""
    count = points // 2 + 1
    twice = pointwise("multiply", build.reshape(build.iota(count), (count, *[1] * ~axis)), 2)
    return pointwise("logical_or", pointwise("equal", twice, 0), pointwise("equal", twice, points))


@dataclass(frozen=True, repr=False)
class Fourier(LineFunction):
    """A transform. ``irfft`` ignores the imaginary parts of the zero and Nyquist modes."""

    kind: Kind
    axes: tuple[int, ...]
    scaling: Scaling

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.kind + "n" * (len(self.axes) > 1))

    @property
    def is_inverse(self) -> bool:
        return self.kind in ("ifft", "irfft")

    @property
    def lengths(self) -> tuple[int, ...]:
        """The number of points along each of the axes."""
        (signal,) = self.results if self.is_inverse else self.operands
        return tuple(signal.shape[axis] for axis in self.axes)

    @property
    def norm(self) -> Norm:
        """What NumPy calls the scaling."""
        return _norm(self.kind, self.scaling)

    def tangents(
        self, operands: Sequence[Node], results: Sequence[Node], tangents: Sequence[Node | None]
    ) -> Sequence[Node | None]:
        return [tangent and call(self, [tangent])[0] for tangent in tangents]

    def transposed(
        self, operands: Sequence[Node], position: int, cotangents: Sequence[Node | None]
    ) -> Node:
        """The matrix of a complex transform is symmetric, so the transform is its own transpose.

        In a real transform, all modes but the zero and Nyquist modes also stand for their
        conjugates, and so count twice.
        """
        (cotangent,) = cotangents
        assert cotangent is not None
        if self.kind in ("fft", "ifft"):
            return call(self, [cotangent])[0]
        *leading, last = self.axes
        points, real = self.lengths[-1], real_dtype(cotangent.dtype).type
        single = is_own_conjugate(points, last)
        if self.kind == "irfft":
            modes = pointwise("conjugate", transform(cotangent, "rfft", [last], self.scaling))
            return pointwise("multiply", modes, build.where(single, real(1), real(2)))
        weights = build.where(single, real(1), real(0.5))
        modes = pointwise("multiply", pointwise("conjugate", cotangent), weights)
        if leading:
            modes = transform(modes, "ifft", leading, self.scaling)
        return transform(modes, "irfft", [last], self.scaling, points)

    def expanded_for_gpu(self, operands: Sequence[Node]) -> Sequence[Node]:
        """Stockham's passes. A real transform is a complex one with half of the modes left out."""
        (x,), (result,), last = operands, self.results, self.axes[-1] % operands[0].ndim
        points, real = self.lengths[-1], real_dtype(x.dtype).type
        x = build.cast(x, np.result_type(x.dtype, 1j))
        if self.kind == "irfft":
            alone = build.cast(pointwise("real", x), x.dtype)
            x = build.where(is_own_conjugate(points, self.axes[-1]), alone, pointwise("add", x, x))
            missing = (*x.shape[:last], points - x.shape[last], *x.shape[last + 1 :])
            x = build.concatenate([x, build.full(missing, 0, x.dtype)], last)
        for axis in self.axes[::-1]:
            x = stockham.transformed(x, axis, 1 if self.is_inverse else -1)
            x = build.slice_axis(x, last, slice(result.shape[last]))
        x = pointwise("real", x) if self.kind == "irfft" else x
        factor = real(math.prod(self.lengths) ** -self.scaling)
        return [pointwise("multiply", x, factor) if self.scaling else x]

    def stages(
        self, operands: Sequence[HostArray], results: Sequence[HostArray], cores: int
    ) -> Iterator[Sequence[Task]]:
        """One stage for each axis. All but the first work in place."""
        (source,), (target,) = operands, results
        for axis, work in self._passes:
            yield by_blocks(work, source, target, axis, cores)
            source = target

    @property
    def steps(self) -> list[tuple[Kind, int, int]]:
        """The kind, the axis and the points of each transform along one axis, in order."""
        later: Kind = "fft" if self.kind == "rfft" else self.kind
        pairs = enumerate(zip(self.axes[::-1], self.lengths[::-1], strict=True))
        return [(later if k else self.kind, axis, points) for k, (axis, points) in pairs]

    @functools.cached_property
    def _passes(self) -> list[tuple[int, Work]]:
        precision = real_dtype(self.results[0].dtype)
        return [(step[1], _pocketfft(*step, self.scaling, precision)) for step in self.steps]


def _norm(kind: Kind, scaling: Scaling) -> Norm:
    return _NORMS[round(2 * (1 - scaling if kind in ("ifft", "irfft") else scaling))]


def _pocketfft(kind: Kind, axis: int, points: int, scaling: Scaling, precision: DType) -> Work:
    """The function that transforms its first argument into its second, along one axis.

    Without scaling, NumPy computes a single-precision transform in double precision, which is
    several times as slow. So such a transform is scaled, and the scaling is then undone.
    """
    undoes_scaling = precision == FLOAT32 and not scaling
    function, norm = getattr(np.fft, kind), _norm(kind, 1 if undoes_scaling else scaling)

    @np.errstate(all="ignore")
    def run(source: HostArray, target: HostArray) -> None:
        function(source, points, axis, norm, target)
        if undoes_scaling:
            parts = target[..., None].view(precision)  # A complex product would spoil infinities.
            np.multiply(parts, points, out=parts)

    return run
