"""The tags. Pickles of earlier releases look for them in this module."""

from arrayctx.core.tags import (
    Axis,
    Boundary,
    CommonSubexpressionTag,
    ElementwiseMapKernelTag,
    NameHint,
    tag_axes,
)

__all__ = [
    "Axis",
    "Boundary",
    "CommonSubexpressionTag",
    "ElementwiseMapKernelTag",
    "NameHint",
    "tag_axes",
]
