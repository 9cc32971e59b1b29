"""Lenses: how a view's value is read from its base's, and how a new value is written back.

Each lens has ``read(parent)``, and ``write(parent, value)``, which gives the new parent. A view has
a :class:`Path` of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from arrayctx.core.dtypes import HostArray
from arrayctx.core.shapes import Shape, dot
from arrayctx.graph import Einsum, Gather, Node, Pointwise, Reshape, View, build
from arrayctx.graph.build import pointwise
from arrayctx.graph.build.gathers import sliding_view, window_start
from arrayctx.graph.build.views import unit_steps, unviewed
from arrayctx.namespace.memory import layout_model
from arrayctx.namespace.overwriting import with_part


@dataclass(frozen=True)
class Window:
    """A strided selection, as by a :class:`~arrayctx.graph.View`.

    *shifts* are nodes that are added to the offsets, for indices that the program computes.
    """

    shape: Shape
    offsets: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]
    shifts: tuple[Node | None, ...]

    def then(self, inner: Window) -> Window:
        """The one window that selects what *inner* selects from this one."""
        columns = [[row[axis] for row in inner.steps] for axis in range(len(inner.shape))]
        offsets = [
            at + dot(row, inner.offsets) for at, row in zip(self.offsets, self.steps, strict=True)
        ]
        steps = [tuple(dot(row, column) for column in columns) for row in self.steps]
        shifts = list(self.shifts)
        for axis, row in enumerate(self.steps):
            for step, shift in zip(row, inner.shifts, strict=True):
                if step and shift is not None:
                    shift_by = shift if step == 1 else pointwise("multiply", shift, step)
                    earlier = shifts[axis]
                    shifts[axis] = (
                        shift_by if earlier is None else pointwise("add", earlier, shift_by)
                    )
        return Window(inner.shape, tuple(offsets), tuple(steps), tuple(shifts))

    def read(self, parent: Node) -> Node:
        if not any(self.shifts):
            return build.view(parent, self.shape, self.offsets, self.steps)
        return sliding_view(parent, self.shape, self._shifted(self.offsets), self.steps)

    def write(self, parent: Node, value: Node) -> Node:
        if self._is_diagonal():
            positions = self.read(build.reshape(build.iota(parent.size), parent.shape))
            flat = build.reshape(parent, (parent.size,))
            return build.reshape(build.scatter(flat, positions, value, None, True), parent.shape)
        patch, region = unviewed(value, self.offsets, self.steps)
        starts = self._shifted([part.start for part in region])
        return build.dynamic_update(parent, patch, starts, [part.step for part in region])

    def _is_diagonal(self) -> bool:
        long_axes = [axis for axis, length in enumerate(self.shape) if length > 1]
        return any(sum(bool(row[axis]) for row in self.steps) > 1 for axis in long_axes)

    def _shifted(self, starts: Sequence[int]) -> list[int | Node]:
        return [
            start if shift is None else pointwise("add", shift, start) if start else shift
            for start, shift in zip(starts, self.shifts, strict=True)
        ]


@dataclass(frozen=True)
class Reshaped:
    shape: Shape

    def read(self, parent: Node) -> Node:
        return build.reshape(parent, self.shape)

    def write(self, parent: Node, value: Node) -> Node:
        return build.reshape(value, parent.shape)


@dataclass(frozen=True)
class Part:
    """The ``real`` or the ``imag`` part of complex numbers."""

    name: str

    def read(self, parent: Node) -> Node:
        return pointwise(self.name, parent)

    def write(self, parent: Node, value: Node) -> Node:
        return with_part(parent, self.name, value)


Lens: TypeAlias = Window | Reshaped | Part


@dataclass(frozen=True)
class Path:
    """The lenses from a base to a view, and where NumPy would have that view's elements."""

    lenses: tuple[Lens, ...]
    shape: Shape
    #: Both are counted in elements of the view. The offset is None if the program computes it.
    strides: tuple[int, ...]
    offset: int | None = 0
    is_writeable: bool = True

    def read(self, base: Node) -> Node:
        for lens in self.lenses:
            base = lens.read(base)
        return base

    def write(self, base: Node, value: Node) -> Node:
        """The new value of *base*, after *value* is assigned to the view."""
        parents = [base]
        for lens in self.lenses[:-1]:
            parents.append(lens.read(parents[-1]))
        for lens, parent in zip(self.lenses[::-1], parents[::-1], strict=False):
            value = lens.write(parent, value)
        return value

    @property
    def shifts(self) -> list[Node]:
        """The computed offsets of its windows."""
        windows = [lens for lens in self.lenses if isinstance(lens, Window)]
        return [shift for window in windows for shift in window.shifts if shift is not None]

    def then(self, lens: Lens) -> Path | None:
        """The view through one more lens, or None if NumPy would have to copy."""
        lenses = (*self.lenses, lens)
        if isinstance(lens, Part):
            offset = None if self.offset is None else 2 * self.offset + (lens.name == "imag")
            strides = tuple(2 * each for each in self.strides)
            return replace(self, lenses=lenses, strides=strides, offset=offset)
        if isinstance(lens, Reshaped):
            try:
                strides = np.reshape(self.model(), lens.shape, copy=False).strides
            except ValueError:
                return None
            return replace(self, lenses=lenses, shape=lens.shape, strides=strides)
        if self.lenses and isinstance(last := self.lenses[-1], Window):
            lenses = (*self.lenses[:-1], last.then(lens))
        columns = ([row[axis] for row in lens.steps] for axis in range(len(lens.shape)))
        strides = tuple(dot(self.strides, column) for column in columns)
        is_known = self.offset is not None and not any(lens.shifts)
        offset = (self.offset or 0) + dot(self.strides, lens.offsets) if is_known else None
        return replace(self, lenses=lenses, shape=lens.shape, strides=strides, offset=offset)

    def model(self, itemsize: int = 1) -> HostArray:
        """An array with this layout, to ask NumPy about. It must never be read."""
        strides = tuple(itemsize * each for each in self.strides)
        return layout_model(self.shape, strides, itemsize * (self.offset or 0), itemsize)


def lenses_between(parent: Node, view: Node) -> list[Lens] | None:
    """The lenses that lead from *parent* to *view*, or None if that is not a view of it."""
    lenses: list[Lens] = []
    while view is not parent:
        if (lens := _lens_of(view)) is None:
            return None
        lenses.append(lens)
        view = view.inputs[0]
    return lenses[::-1]


def _lens_of(node: Node) -> Lens | None:
    match node.op:
        case View(offsets, steps):
            return Window(node.shape, offsets, steps, (None,) * len(offsets))
        case Einsum((labels,), output) if len(labels) == len(output):
            zeros = (0,) * len(labels)
            return Window(node.shape, zeros, unit_steps(labels, output), (None,) * len(labels))
        case Reshape():
            return Reshaped(node.shape)
        case Pointwise(function) if function.name in ("real", "imag"):
            return Part(function.name)
        case Gather() if not any(index.ndim for index in node.inputs[1:]):
            source, *indices = node.inputs
            starts = [window_start(x, 1, source.shape[k], k) for k, x in enumerate(indices)]
            starts += [0] * node.ndim
            steps = unit_steps(range(-len(indices), node.ndim), range(node.ndim))
            offsets = tuple(at if isinstance(at, int) else 0 for at in starts)
            return Window(
                node.shape,
                offsets,
                steps,
                tuple(None if isinstance(at, int) else at for at in starts),
            )
    return None
