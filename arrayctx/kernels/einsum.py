"""An einsum as a loopy kernel, for contexts that transform their kernels themselves."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence

import loopy as lp
import numpy as np
from pymbolic.primitives import Variable

from arrayctx.core.tagsets import Tags
from arrayctx.kernels import make_loopy_program
from arrayctx.kernels.calling import KernelContext
from arrayctx.typing import Array


def einsum_by_kernel(
    actx: KernelContext, spec: str, args: Sequence[Array], names: Sequence[str | None], tags: Tags
) -> Array | None:
    """The einsum through ``call_loopy``, or None unless it is a plain one of floats.

    A plain one has lower-case labels, no ellipsis, and an explicit output with at least one axis.
    """
    if not (isinstance(spec, str) and re.fullmatch(r"[a-z,]+->[a-z]+", spec.replace(" ", ""))):
        return None
    inputs, output = spec.replace(" ", "").split("->")
    terms, shapes = inputs.split(","), [np.shape(arg) for arg in args]
    dtype = actx.np.result_type(*args)
    if list(map(len, terms)) != list(map(len, shapes)) or len(names) != len(args):
        return None
    if len(output) != len(set(output) & set(inputs)) or dtype.kind not in "fc":
        return None
    axes = [list(zip(term, shape, strict=True)) for term, shape in zip(terms, shapes, strict=True)]
    long = {label for own in axes for label, n in own if n != 1}
    # An axis of length 1 that broadcasts is read at index 0.
    reads = tuple(tuple("0" if n == 1 and k in long else k for k, n in own) for own in axes)
    hints = [re.sub(r"\W", "", name or "", flags=re.ASCII) for name in names]
    operands = [f"arg{k}_{hint}".rstrip("_") for k, hint in enumerate(hints)]
    arrays = {
        name: actx.np.astype(x, dtype, copy=False) for name, x in zip(operands, args, strict=True)
    }
    return actx.call_loopy(_kernel(reads, output, tuple(operands), tags), **arrays)["out"]


@functools.lru_cache(maxsize=512)
def _kernel(
    reads: tuple[tuple[str, ...], ...], output: str, names: tuple[str, ...], tags: Tags
) -> lp.TranslationUnit:
    def entry(name: str, index: Sequence[str]) -> str:
        return f"{name}[{', '.join(index)}]" if index else name

    def array(name: str, index: Sequence[str]) -> lp.ArrayArg:
        shape = tuple(1 if label == "0" else Variable(f"n_{label}") for label in index)
        return lp.GlobalArg(name, None, shape=shape, offset=lp.auto)

    labels = [label for label in dict.fromkeys([*output, *itertools.chain(*reads)]) if label != "0"]
    value = " * ".join(map(entry, names, reads))
    if summed := labels[len(output) :]:
        value = f"sum([{', '.join(summed)}], {value})"
    bounds = " and ".join(f"0 <= {label} < n_{label}" for label in labels)
    return make_loopy_program(
        f"{{[{', '.join(labels)}]: {bounds}}}",
        f"{entry('out', output)} = {value}",
        [array("out", output), *map(array, names, reads), ...],
        "einsum",
        tags,
    )
