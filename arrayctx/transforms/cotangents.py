"""Adds up the contributions to a cotangent, in a form that keeps the adjoint cheap and finite.

The adjoint of a slice is a pad, so that of a stencil is a stencil. The adjoints of slices that
tile an array are one concatenation, and that of a small read is a small update::

    x[0] * x[1]
    # has the cotangent
    stack([c * x[1], c * x[0]])
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Node, build
from arrayctx.graph.build import pointwise
from arrayctx.transforms.basics import or_zeros, padded, total, zeros

#: Windows are added by updates, and not padded, if the array has this many times their elements.
SMALL_SHARE = 4

Region: TypeAlias = tuple[range, ...]


class Masked(NamedTuple):
    """``where(mask, value, 0)``, with the selection postponed.

    An element that a ``where`` did not select then stays zero, even if the chain rule multiplies it
    by infinity.
    """

    value: Node
    mask: Node | None = None

    def node(self) -> Node:
        return self.value if self.mask is None else build.where(self.mask, self.value, 0)


class Window(NamedTuple):
    """*patch* in a *region*, whose steps are positive, and zero elsewhere."""

    region: Region
    patch: Node


#: A function that takes the sum of the other contributions, and adds its own to some elements.
Increment: TypeAlias = Callable[[Node], Node]
Contribution: TypeAlias = Node | Masked | Window | Increment


@dataclass
class Cotangent:
    """Collects the contributions to the cotangent of one array."""

    spec: ArraySpec
    _dense: dict[Node | None, list[Node]] = field(default_factory=dict)
    _windows: dict[Region, list[Node]] = field(default_factory=dict)
    _increments: list[Increment] = field(default_factory=list)

    def add(self, contribution: Contribution) -> None:
        if isinstance(contribution, Node):
            contribution = Masked(contribution)
        if isinstance(contribution, Masked):
            self._dense.setdefault(contribution.mask, []).append(contribution.value)
        elif isinstance(contribution, Window):
            self._windows.setdefault(contribution.region, []).append(contribution.patch)
        else:
            self._increments.append(contribution)

    def total(self) -> Masked:
        dense = [Masked(_sum(terms), mask) for mask, terms in self._dense.items()]
        if len(dense) == 1 and not (self._windows or self._increments):
            return dense[0]
        terms = [each.node() for each in dense]
        windows = [Window(region, _sum(patches)) for region, patches in self._windows.items()]
        size = math.prod(self.spec.shape)
        if not terms or SMALL_SHARE * sum(each.patch.size for each in windows) > size:
            terms += [_padded(each, self.spec) for each in _joined(windows)]
            windows = []
        result = or_zeros(total(terms), self.spec)
        for region, patch in windows:
            result = build.update(result, pointwise("add", sliced(result, region), patch), region)
        for increment in self._increments:
            result = increment(result)
        return Masked(result)


def sliced(x: Node, region: Region) -> Node:
    """The elements of *x* in *region*."""
    steps = [[part.step * (k == axis) for k in range(x.ndim)] for axis, part in enumerate(region)]
    return build.view(x, tuple(map(len, region)), [part.start for part in region], steps)


def _sum(terms: Sequence[Node]) -> Node:
    return or_zeros(total(terms), terms[0])


def _joined(windows: list[Window]) -> list[Window]:
    """Concatenate the windows whose regions differ along one axis only, and do not overlap."""
    for axis in reversed(range(len(windows[0].region) if windows else 0)):
        lines: dict[Region, list[Window]] = {}
        for each in windows:
            lines.setdefault((*each.region[:axis], *each.region[axis + 1 :]), []).append(each)
        windows = [each for line in lines.values() for each in _joined_along(line, axis)]
    return windows


def _joined_along(line: list[Window], axis: int) -> list[Window]:
    line = sorted(line, key=lambda each: each.region[axis].start)
    spans = [each.region[axis] for each in line]
    gaps = [b.start - a[-1] - 1 for a, b in itertools.pairwise(spans)]
    if not gaps or min(gaps) < 0 or any(span.step != 1 for span in spans):
        return line
    parts = [line[0].patch]
    for each, gap in zip(line[1:], gaps, strict=True):
        shape = (*each.patch.shape[:axis], gap, *each.patch.shape[axis + 1 :])
        parts += [build.full(shape, 0, each.patch.dtype), each.patch]
    region = list(line[0].region)
    region[axis] = range(spans[0].start, spans[-1][-1] + 1)
    return [Window(tuple(region), build.concatenate(parts, axis))]


def _padded(window: Window, spec: ArraySpec) -> Node:
    region, patch = window
    if any(part.step != 1 for part in region):
        return build.update(zeros(spec), patch, region)
    for axis in reversed(range(len(region))):
        patch = padded(patch, axis, region[axis].start, spec.shape[axis] - region[axis][-1] - 1)
    return patch
