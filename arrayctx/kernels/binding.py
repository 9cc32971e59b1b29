"""Works out the sizes, dtypes and result shapes of a loopy kernel for given arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import islpy as isl
import loopy as lp
import numpy as np
import pymbolic
from loopy.symbolic import get_dependencies
from pymbolic.typing import Expression

from arrayctx.core.dtypes import DType, supported_dtype
from arrayctx.core.shapes import Shape
from arrayctx.core.spec import ArraySpec


class Binding(NamedTuple):
    """A kernel with all its dtypes, its sizes, and the specs of its operands and results."""

    t_unit: lp.TranslationUnit
    sizes: dict[str, int]
    operands: dict[str, ArraySpec]
    results: dict[str, ArraySpec]


def size_parameters(kernel: lp.LoopKernel) -> frozenset[str]:
    """The arguments that loop bounds, shapes or strides depend on."""
    names = {name for domain in kernel.domains for name in domain.get_var_names(isl.dim_type.param)}
    for variable in (*kernel.args, *kernel.temporary_variables.values()):
        strides = [
            getattr(tag, "stride", None) for tag in getattr(variable, "dim_tags", None) or ()
        ]
        shape = getattr(variable, "shape", None)
        formulas = [*strides, *(shape if isinstance(shape, tuple) else ())]
        names |= get_dependencies(tuple(f for f in formulas if f is not None and f is not lp.auto))
    return frozenset(
        arg.name for arg in kernel.args if isinstance(arg, lp.ValueArg) and arg.name in names
    )


def declared_dtype(kernel: lp.LoopKernel, name: str) -> DType | None:
    """The dtype of an argument, unless it is left to be inferred."""
    dtype = kernel.arg_dict[name].dtype
    return None if dtype is None else supported_dtype(dtype.numpy_dtype, f"{name} of {kernel.name}")


def with_dtypes(t_unit: lp.TranslationUnit, dtypes: Mapping[str, DType]) -> lp.TranslationUnit:
    """*t_unit* for operands of *dtypes*. A number that is no size becomes a 0-d array."""
    kernel = t_unit.default_entrypoint
    arguments = [_as_passed(arg, arg.name in dtypes) for arg in kernel.args]
    t_unit = lp.set_options(
        t_unit.with_kernel(kernel.copy(args=arguments)), return_dict=True, no_numpy=True
    )
    unknown = [arg.name for arg in kernel.args if arg.dtype is None]
    given = {**dict.fromkeys(size_parameters(kernel), np.dtype(np.int32)), **dtypes}
    t_unit = lp.add_dtypes(t_unit, {name: given[name] for name in unknown if name in given})
    return lp.infer_unknown_types(t_unit, expect_completion=True)


def _as_passed(arg: lp.KernelArgument, is_operand: bool) -> lp.KernelArgument:
    """Numbers arrive in device memory, and every array in C order."""
    if isinstance(arg, lp.ValueArg) and is_operand:
        return lp.GlobalArg(arg.name, arg.dtype, shape=(), is_input=True, is_output=False)
    if isinstance(arg, lp.ArrayArg) and _is_in_fortran_order(arg):
        return arg.copy(dim_tags=None, order="C")
    return arg


def _is_in_fortran_order(arg: lp.ArrayArg) -> bool:
    levels = [getattr(tag, "layout_nesting_level", None) for tag in arg.dim_tags or ()]
    return len(levels) > 1 and levels == list(range(len(levels)))


def bind(
    t_unit: lp.TranslationUnit, operands: Mapping[str, ArraySpec], given: Mapping[str, int]
) -> Binding:
    """Complete the *given* sizes of a typed kernel from the shapes of its *operands*."""
    kernel = t_unit.default_entrypoint
    shapes = {
        arg.name: arg.shape
        for arg in kernel.args
        if isinstance(arg, lp.ArrayArg) and isinstance(arg.shape, tuple)
    }
    lengths = [
        (formula, length)
        for name, spec in operands.items()
        for formula, length in zip(shapes.get(name, ()), spec.shape, strict=False)
        if formula is not None
    ]
    sizes = dict(given)
    while solved := next(filter(None, (_solve(*each, sizes) for each in lengths)), None):
        sizes.update(solved)
    for name, size in sizes.items():
        dtype = declared_dtype(kernel, name)
        if dtype is not None and dtype.kind in "iu":
            if not np.iinfo(dtype.name).min <= size <= np.iinfo(dtype.name).max:
                raise OverflowError(
                    f"{name} of {kernel.name} is {size}, which its dtype {dtype} cannot hold. "
                    f"Declare it with loopy.ValueArg({name!r}, np.int64)."
                )

    def shape_of(name: str, actual: Shape = ()) -> Shape:
        """The declared shape for these sizes. Lengths that are not declared are the *actual*."""
        if name not in shapes or (not actual and None in shapes[name]):
            raise ValueError(f"{kernel.name} does not declare the shape of its output {name}")
        needed = get_dependencies(tuple(f for f in shapes[name] if f is not None))
        if missing := needed - sizes.keys():
            raise TypeError(
                f"{kernel.name} needs the sizes {sorted(missing)} for the shape of {name}"
            )
        return tuple(
            actual[k] if f is None else max(_value(f, sizes), 0) for k, f in enumerate(shapes[name])
        )

    for name, spec in operands.items():
        if name in shapes and (
            len(shapes[name]) != len(spec.shape) or shape_of(name, spec.shape) != spec.shape
        ):
            formula = ", ".join(map(str, shapes[name]))
            raise ValueError(
                f"{name} of {kernel.name} has shape {spec.shape}, not ({formula}) with {sizes}"
            )
    results = {
        arg.name: operands.get(arg.name)
        or ArraySpec(shape_of(arg.name), supported_dtype(declared_dtype(kernel, arg.name)))
        for arg in kernel.args
        if arg.is_output
    }
    return Binding(t_unit, sizes, dict(operands), results)


def _value(formula: Expression, sizes: Mapping[str, int]) -> int:
    return int(pymbolic.evaluate(formula, sizes))


def _solve(formula: Expression, length: int, sizes: Mapping[str, int]) -> dict[str, int] | None:
    """The one unknown size for which *formula* gives *length*, if there is exactly one.

    This supposes that the formula is linear in it. The caller checks the result.
    """
    unknown = get_dependencies(formula) - sizes.keys()
    if len(unknown) != 1:
        return None
    (name,) = unknown
    at_zero, at_one = (_value(formula, {**sizes, name: k}) for k in (0, 1))
    return {name: (length - at_zero) // (at_one - at_zero)} if at_one != at_zero else None
