"""The tags, under the module name that pickles from earlier releases have for them."""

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
