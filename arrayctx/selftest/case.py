"""What a case of the self-test is, and how its results are compared."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from arrayctx.containers.trees import flatten_tree
from arrayctx.core.dtypes import HostArray

#: Returns an array, or a tuple of arrays.
Computation: TypeAlias = Callable[..., object]


class Data:
    """Makes seeded inputs. They are in single precision for a device that has no other."""

    def __init__(self, has_float64: bool) -> None:
        self._random = np.random.default_rng(0)
        self._real = np.dtype(np.float64 if has_float64 else np.float32)

    def reals(self, *shape: int) -> HostArray:
        """Random numbers from 0.5 to 1.5."""
        return np.asarray(self._random.random(shape) + 0.5, self._real)

    def singles(self, *shape: int) -> HostArray:
        return self.reals(*shape).astype(np.float32)

    def complexes(self, *shape: int) -> HostArray:
        return np.asarray(np.add(self.reals(*shape), np.multiply(self.reals(*shape), 1j)))

    def integers(self, stop: int, *shape: int) -> HostArray:
        return self._random.integers(0, stop, shape)

    def definite(self, *shape: int) -> HostArray:
        """Symmetric matrices with a dominant diagonal. *shape* ends in the length of a side."""
        a, unit = self.reals(*shape, shape[-1]), np.eye(shape[-1], dtype=self._real)
        return np.asarray(np.add(np.add(a, a.mT), np.multiply(unit, 3 * shape[-1])))

    def given(self, *numbers: float) -> HostArray:
        return np.array(numbers, self._real)


class Case(NamedTuple):
    """A program for the context under test, and a reference that gives the right results."""

    name: str
    inputs: Callable[[Data], Sequence[HostArray]]
    #: Takes a context and the inputs. It is compiled.
    program: Computation
    #: Takes the inputs, and uses nothing of the context under test.
    reference: Computation
    #: Whether floating-point results must equal NumPy's exactly.
    is_exact: bool = False
    #: If it is set, a context that can offload must keep its temporaries within this many bytes.
    memory_limit: int | None = None


def differences(got: object, want: object, is_exact: bool) -> list[str]:
    """A sentence for each result that differs in shape, dtype or value."""
    arrays, wanted = ([np.asarray(x) for x in flatten_tree(each)[0]] for each in (got, want))
    if len(arrays) != len(wanted):
        return [f"there are {len(arrays)} results, and should be {len(wanted)}"]
    found = (_difference(*pair, is_exact) for pair in zip(arrays, wanted, strict=True))
    return [f"result {k} {text}" for k, text in enumerate(found) if text]


def _difference(got: HostArray, want: HostArray, is_exact: bool) -> str | None:
    kind, wanted = (f"{x.dtype}{list(x.shape)}" for x in (got, want))
    if kind != wanted:
        return f"is {kind}, and should be {wanted}"
    is_inexact = want.dtype.kind in "fc"
    wrong = np.not_equal(got, want)
    if is_inexact:
        # Sums may be reordered, so a small entry may have the rounding error of a large one.
        tolerance = 0 if is_exact else 1e-4 if np.finfo(want.dtype.name).bits == 32 else 1e-11
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        wrong = ~np.isclose(got, want, rtol=0, atol=tolerance * scale, equal_nan=True)
    if not wrong.any():
        return None
    first = tuple(map(int, np.argwhere(wrong)[0]))
    return (
        f"({kind}) is wrong in {np.count_nonzero(wrong):,} of {want.size:,} entries: "
        f"at {list(first)} it is {got[first].item()!r}, and should be {want[first].item()!r}"
    )
