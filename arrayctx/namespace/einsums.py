"""``einsum``: parses NumPy's subscripts into a label for each axis."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import Casting, HostArray, supported_dtype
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
    casting: Casting = "safe",
    optimize: object = None,
) -> object:
    common = np.result_type(*map(np.asarray, operands)) if dtype is None else np.dtype(dtype)
    # NumPy would contract pairs in their own dtype, which may be narrower than the result's.
    arrays = [np.asarray(each).astype(common, casting=casting, copy=False) for each in operands]
    large = (
        len(arrays) > 1
        and max(each.size for each in arrays) >= WORTH_OPTIMIZING
        and common.kind in "fc"
    )
    result = np.einsum(subscripts, *arrays, optimize=("greedy", 2**40) if large else False)
    return result.copy() if len(arrays) == 1 else result


def _with_subscripts(args: Sequence[object], _: Mapping[str, object]) -> Sequence[object]:
    """``einsum(a, [0, 1], b, [1], [0])`` is ``einsum("AB,B->A", a, b)``."""
    if not args or isinstance(args[0], str):
        return args
    inputs = ",".join(map(_letters, args[1::2]))
    if len(args) % 2:
        return f"{inputs}->{_letters(args[-1])}", *args[:-1:2]
    return inputs, *args[::2]


def _letters(sublist: object) -> str:
    if not isinstance(sublist, Sequence):
        raise TypeError(
            "einsum takes subscripts such as 'ij,j->i' first, or else a list of labels after each "
            f"operand, not a {type(sublist).__name__}"
        )
    letters: dict[object, str] = dict(enumerate(sorted(string.ascii_letters)))
    letters[...] = "..."
    if not set(sublist) <= letters.keys():
        raise ValueError(f"einsum: each label in {sublist} must be ... or lie in range(52)")
    return "".join(letters[label] for label in sublist)


@routine(_numpy_einsum, normalize=_with_subscripts)
def einsum(
    subscripts: str,
    /,
    *operands: Node,
    out: None = None,
    dtype: DTypeLike | None = None,
    casting: Casting = "safe",
    optimize: object = None,
) -> Node:
    """Einstein summation, as *subscripts* describes it. The order is always optimised."""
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
    if dtype is not None or casting != "safe":
        dtype = build.common_dtype(operands) if dtype is None else dtype
        if not all(np.can_cast(x.dtype, dtype, casting) for x in operands):
            raise TypeError(
                f"einsum: cannot cast {', '.join(str(x.dtype) for x in operands)} to {dtype} by "
                f"the rule {casting!r}"
            )
        operands = tuple(build.cast(x, supported_dtype(dtype)) for x in operands)
    return build.einsum(operands, labels, result)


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
