"""Every difference between pytato 2021.2 and pytato's main branch."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pytato as pt
from constantdict import constantdict
from pymbolic.typing import ArithmeticExpression as Expression
from pytato import scalar_expr
from pytools.tag import Tag, UniqueTag

from arrayctx.core.dtypes import DType
from arrayctx.core.spec import ArraySpec
from arrayctx.core.tagsets import Tags
from arrayctx.graph import Concatenate, Einsum, Node, Reshape, Roll

Bounds: TypeAlias = Mapping[str, tuple[Expression, Expression]]

#: The two report the same version number.
IS_2021 = not hasattr(pt, "Axis")

#: pytato's tag for an array that is computed once and stored.
STORED: Tag = pt.array.ImplementAs(pt.array.ImplStored()) if IS_2021 else pt.tags.ImplStored()

#: The classes, besides arrays and named results, through which one array refers to others.
PARTS: tuple[type, ...] = (
    ()
    if IS_2021
    else (
        pt.array.SparseMatrix,
        pt.array.NormalizedSlice,
        pt.DistributedSend,
        pt.function.FunctionDefinition,
    )
)

_REDUCTIONS = {"add": "sum", "multiply": "product", "maximum": "max", "minimum": "min"}
_FUNCTIONS = {name: function for function, name in _REDUCTIONS.items()}
_KINDS = {"slice": "basic_index", "matrix_product": "einsum"}


@dataclass(frozen=True)
class AxisTags(UniqueTag):
    """The tags of each axis of an array in pytato 2021.2, whose axes cannot have their own."""

    axes: tuple[Tags, ...]


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hide the deprecation warnings that pytools and pymbolic give for each node of 2021.2."""
    with warnings.catch_warnings() if IS_2021 else contextlib.nullcontext():
        if IS_2021:
            warnings.simplefilter("ignore", DeprecationWarning)
        yield


# Making arrays


def placeholder(name: str, spec: ArraySpec) -> pt.Array:
    return pt.make_placeholder(name=name, shape=spec.shape, dtype=spec.dtype, **_annotations(spec))


def data_wrapper(data: object, spec: ArraySpec) -> pt.Array:
    return pt.make_data_wrapper(data, shape=spec.shape, **_annotations(spec))


def index_lambda(expr: Expression, bindings: Mapping[str, pt.Array], spec: ArraySpec) -> pt.Array:
    given = {"expr": expr, "shape": spec.shape, "dtype": spec.dtype, **_annotations(spec)}
    if IS_2021:
        return pt.array.IndexLambda(bindings=dict(bindings), **given)
    summed = expr.bounds if isinstance(expr, scalar_expr.Reduce) else ()
    return pt.array.IndexLambda(
        bindings=constantdict(bindings),
        var_to_reduction_descr=constantdict.fromkeys(summed, pt.ReductionDescriptor()),
        **given,
    )


def dedicated_array(node: Node, operands: Sequence[pt.Array]) -> pt.Array | None:
    """*node* as one of pytato's special kinds of array, if there is one that works."""
    match node.op:
        case Roll(axis, shift):
            return pt.array.Roll(operands[0], shift, axis, **_annotations(node.spec))
        case _ if IS_2021:  # Its mappers reject the rest, or cannot hash them under NumPy 2.
            return None
        case Reshape():
            return pt.array.Reshape(operands[0], node.shape, "C", **_annotations(node.spec))
        case Concatenate(axis):
            return pt.array.Concatenate(tuple(operands), axis, **_annotations(node.spec))
        case Einsum(terms, output):
            labels = sorted({label for term in terms for label in term}.difference(output))
            summed = {label: pt.array.EinsumReductionAxis(k) for k, label in enumerate(labels)}
            axes = summed | {
                label: pt.array.EinsumElementwiseAxis(k) for k, label in enumerate(output)
            }
            return pt.array.Einsum(
                tuple(tuple(axes[label] for label in term) for term in terms),
                tuple(operands),
                constantdict.fromkeys(summed.values(), pt.ReductionDescriptor()),
                **_annotations(node.spec),
            )
    return None


def reduction(function: str, inner: Expression, bounds: Bounds) -> Expression:
    """The expression that reduces *inner* with the scalar *function* of that name."""
    name = _REDUCTIONS[function]
    op = name if IS_2021 else getattr(pt.reductions, f"{name.title()}ReductionOperation")()
    expr: Expression = scalar_expr.Reduce(inner, op, constantdict(bounds))
    return expr


def type_cast(inner: Expression, dtype: DType) -> Expression:
    """The whole expression of an index lambda that converts *inner* to *dtype*."""
    return inner if IS_2021 else scalar_expr.TypeCast(dtype, inner)


def _annotations(spec: ArraySpec) -> dict[str, object]:
    if IS_2021:
        return {"tags": spec.tags | {AxisTags(spec.axis_tags)} if spec.axis_tags else spec.tags}
    return {"tags": spec.tags, "axes": tuple(pt.Axis(axis.tags) for axis in spec.axes)}


# Taking them apart


def kind_of(vertex: pt.Array) -> str:
    """The name that the mappers of pytato's main branch use for *vertex*, like ``index_lambda``."""
    if isinstance(vertex, pt.loopy.LoopyCallResult):
        return "loopy_call_result"
    name: str = vertex._mapper_method.removeprefix("map_")
    return _KINDS.get(name, name)


def is_function(vertex: object) -> bool:
    """Whether *vertex* is the definition of a function, whose placeholders are its own."""
    return not IS_2021 and isinstance(vertex, pt.function.FunctionDefinition)


def tags_of(array: pt.Array) -> tuple[Tags, Sequence[Tags]]:
    """The tags of *array*, and those of each axis. The latter may be empty if no axis has any."""
    if not IS_2021:
        return array.tags, [axis.tags for axis in array.axes]
    for tag in array.tags:
        if isinstance(tag, AxisTags):
            return array.tags - {tag}, tag.axes
    return array.tags, ()


def asks_for_storage(tag: Tag) -> bool:
    return tag == STORED or (IS_2021 and isinstance(tag, pt.array.ImplStored))


def suggested_name(tag: Tag) -> str | None:
    """The name in one of pytato's naming tags."""
    if IS_2021 or not isinstance(tag, pt.tags.Named | pt.tags.PrefixNamed):
        return None
    return str(tag.name if isinstance(tag, pt.tags.Named) else tag.prefix)


def permutation(array: pt.Array) -> tuple[int, ...]:
    return tuple(array.axes if IS_2021 else array.axis_permutation)


def subscript(array: pt.Array) -> Sequence[object]:
    """For each axis that *array* indexes: an integer, an array, or a slice with no wrapping."""
    if IS_2021:
        return [slice(*ends, 1) for ends in zip(array.starts, array.stops, strict=True)]
    return [
        slice(at.start, at.stop, at.step) if isinstance(at, pt.array.NormalizedSlice) else at
        for at in array.indices
    ]


def contraction(
    array: pt.Array,
) -> tuple[Sequence[pt.Array], Sequence[Sequence[Hashable]], Sequence[Hashable]]:
    """The operands of an einsum, the labels of their axes, and those of the result."""
    if IS_2021 and isinstance(array, pt.array.MatrixProduct):
        left, right = "ij"[-array.x1.ndim :], "jk"[: array.x2.ndim]
        return [array.x1, array.x2], [left, right], left[:-1] + right[1:]
    kept = pt.array.ElementwiseAxis if IS_2021 else pt.array.EinsumElementwiseAxis
    output = {axis for term in array.access_descriptors for axis in term if isinstance(axis, kept)}
    return array.args, array.access_descriptors, sorted(output, key=lambda axis: axis.dim)


def reduction_name(expr: scalar_expr.Reduce) -> str:
    """The name of the scalar function with which *expr* reduces, or ``all`` or ``any``."""
    name = expr.op if IS_2021 else type(expr.op).__name__.removesuffix("ReductionOperation").lower()
    return _FUNCTIONS.get(name, name)


def as_type_cast(expr: object) -> tuple[Expression, DType] | None:
    """The operand and the dtype of a conversion, if *expr* is one."""
    if IS_2021 or not isinstance(expr, scalar_expr.TypeCast):
        return None
    return expr.inner_expr, expr.dtype


def fields(vertex: pt.Array) -> dict[str, object]:
    """What an array, a named result or one of the :data:`PARTS` is made of."""
    if IS_2021:
        return {name: value for name, value in vars(vertex).items() if "memoize" not in name}
    return {field.name: getattr(vertex, field.name) for field in dataclasses.fields(vertex)}


def with_fields(vertex: pt.Array, changes: Mapping[str, object]) -> pt.Array:
    """A copy of *vertex* with some of its :func:`fields` changed."""
    if IS_2021:
        twin = copy.copy(vertex)
        twin.__dict__ = {**fields(vertex), **changes}
        return twin
    if isinstance(vertex, pt.DictOfNamedArrays):
        return pt.DictOfNamedArrays(changes["_data"], tags=vertex.tags)
    return dataclasses.replace(vertex, **changes)
