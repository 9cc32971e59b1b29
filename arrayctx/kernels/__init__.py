"""Runs users' own loopy kernels. Only this module can be imported without loopy.

:mod:`.calling` checks the arguments of ``actx.call_loopy``, :mod:`.binding` works out the sizes and
    dtypes, and :mod:`.callee` launches the kernel, with a parallel loop from :mod:`.parallel`.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING

from pytools.tag import normalize_tags

from arrayctx.core.tagsets import TagsLike
from arrayctx.util.extras import require_extra

if TYPE_CHECKING:
    import islpy
    import loopy


def make_loopy_program(
    domains: str | Sequence[str | islpy.BasicSet],
    statements: str | Sequence[str | loopy.InstructionBase],
    kernel_data: Sequence[
        loopy.ValueArg | loopy.ArrayArg | loopy.TemporaryVariable | EllipsisType | str
    ]
    | None = None,
    name: str = "mm_actx_kernel",
    tags: TagsLike = None,
) -> loopy.TranslationUnit:
    """Make a loopy kernel for :meth:`ArrayContext.call_loopy`.

    :param domains: the ranges of its loops, such as ``"{[i]: 0 <= i < n}"``.
    :param statements: its body, such as ``"out[i] = 2 * x[i]"``.
    :param kernel_data: its arguments and temporaries. By default they are inferred.
    :param name: what plans and error messages call it.
    :param tags: are attached to the kernel, for :meth:`ArrayContext.transform_loopy_program`.
    """
    require_extra("opencl", "make_loopy_program()")
    import loopy

    return loopy.make_kernel(
        domains,
        statements,
        kernel_data=[...] if kernel_data is None else kernel_data,
        name=name,
        options=loopy.Options(no_numpy=True, return_dict=True),
        default_offset=loopy.auto,
        lang_version=(2018, 2),
        tags=normalize_tags(tags),
    )
