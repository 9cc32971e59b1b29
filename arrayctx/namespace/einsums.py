"""Einstein summation: NumPy's notation, read into labelled axes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.dtypes import HostArray, supported_dtype
from arrayctx.graph import Node, build
from arrayctx.namespace.routine import routine

#: For smaller operands, NumPy takes longer to choose an order than to multiply.
WORTH_OPTIMIZING = 4096

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _numpy_einsum(
    subscripts: str,
    /,
    *operands: HostArray,
    dtype: DTypeLike | None = None,
    optimize: object = None,
) -> object:
    _require_text(subscripts)
    common = np.result_type(*map(np.asarray, operands)) if dtype is None else np.dtype(dtype)
    # NumPy would contract pairs in their own dtype, which may be narrower than the result's.
    arrays = [np.asarray(each).astype(common, casting="safe", copy=False) for each in operands]
    large = (
        len(arrays) > 1
        and max(each.size for each in arrays) >= WORTH_OPTIMIZING
        and common.kind in "fc"
    )
    result = np.einsum(subscripts, *arrays, optimize=("greedy", 2**40) if large else False)
    return result.copy() if len(arrays) == 1 else result


@routine(_numpy_einsum)
def einsum(
    subscripts: str, /, *operands: Node, dtype: DTypeLike | None = None, optimize: object = None
) -> Node:
    """Products of entries, summed as *subscripts* says. The order is always optimised."""
    _require_text(subscripts)
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise ValueError(
            f"einsum: {subscripts!r} has {len(terms)} operands, but {len(operands)} were given"
        )
    labels = [
        _labels(term, x.ndim, f"an operand of shape {x.shape}")
        for term, x in zip(terms, operands, strict=True)
    ]
    counts = Counter(label for each in labels for label in each)
    broadcast = sum(isinstance(label, int) for label in counts)
    if not arrow:
        output = "..." + "".join(
            sorted(k for k, n in counts.items() if isinstance(k, str) and n == 1)
        )
    result = _labels(output, len(output.replace(".", "")) + broadcast, "the output")
    if len(set(result)) < len(result) or not set(result) <= counts.keys():
        raise ValueError(
            f"einsum: each output index of {subscripts!r} must occur once, and also in an input"
        )
    if dtype is not None:
        if not all(np.can_cast(x.dtype, dtype) for x in operands):
            raise TypeError(
                f"einsum: cannot cast {', '.join(str(x.dtype) for x in operands)} safely to {dtype}"
            )
        operands = tuple(build.cast(x, supported_dtype(dtype)) for x in operands)
    return build.einsum(operands, labels, result)


def _require_text(subscripts: object) -> None:
    if not isinstance(subscripts, str):
        raise TypeError(
            "einsum takes its subscripts as a string such as 'ij,j->i', not a "
            f"{type(subscripts).__name__}"
        )


def _labels(term: str, ndim: int, what: str) -> list[Hashable]:
    """A label for each axis: its letter, or within an ellipsis its distance from the end."""
    match = _TERM.fullmatch(term)
    if match is None:
        raise ValueError(f"einsum: {term!r} is not made of letters and at most one '...'")
    before, ellipsis, after = match.groups()
    hidden = ndim - len(before) - len(after)
    if hidden < 0 or (hidden and not ellipsis):
        raise ValueError(f"einsum: {term!r} does not name the {ndim} axes of {what}")
    return [*before, *range(-hidden, 0), *after]
