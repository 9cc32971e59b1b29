"""Gives a parallel loop to a kernel that has none, where that is provably safe."""

from __future__ import annotations

import islpy as isl
import loopy as lp
from loopy.kernel.data import InameImplementationTag
from loopy.symbolic import LinearSubscript, WalkMapper
from pymbolic.primitives import Subscript, Variable

#: How many iterations one work-group takes.
BLOCK = 64


def parallelized(t_unit: lp.TranslationUnit, on_cpu: bool) -> lp.TranslationUnit:
    """*t_unit* with its first loop of independent iterations spread over work-groups."""
    kernel = t_unit.default_entrypoint
    if not _is_plain(t_unit):
        return t_unit
    around_all = frozenset.intersection(*(each.within_inames for each in kernel.instructions))
    outermost = [
        name
        for domain, parent in zip(kernel.domains, kernel.parents_per_domain(), strict=True)
        for name in domain.get_var_dict(isl.dim_type.set)
        if parent is None and name in around_all
    ]
    iname = next((name for name in outermost if _is_independent(kernel, name)), None)
    if iname is None:
        return t_unit
    inner = kernel.get_var_name_generator()(f"{iname}_inner")
    split = lp.split_iname(
        t_unit,
        iname,
        BLOCK,
        inner_iname=inner,
        outer_tag="g.0",
        inner_tag=None if on_cpu else "l.0",
    )
    others = sorted(around_all - {iname}) if on_cpu else []
    for other in others:
        split = lp.prioritize_loops(split, (inner, other))
    return split


def _is_plain(t_unit: lp.TranslationUnit) -> bool:
    """Whether the user has not arranged the loops, and all effects show in the assignments."""
    kernel = t_unit.default_entrypoint
    return (
        bool(kernel.instructions)
        and all(
            isinstance(each, lp.Assignment) and not each.atomicity for each in kernel.instructions
        )
        and not (kernel.substitutions or kernel.loop_priority)
        and not any(
            kernel.iname_tags_of_type(name, InameImplementationTag) for name in kernel.all_inames()
        )
        and all(_is_fresh_scalar(kernel, name) for name in kernel.temporary_variables)
    )


def _is_fresh_scalar(kernel: lp.LoopKernel, name: str) -> bool:
    """Whether a temporary is set anew before each use, and so stays within an iteration."""
    temporary = kernel.temporary_variables[name]
    if temporary.shape != () or temporary.address_space not in (lp.auto, lp.AddressSpace.PRIVATE):
        return False
    users = [each for each in kernel.instructions if name in each.dependency_names()]
    earlier = kernel.recursive_insn_dep_map()
    return any(
        name not in first.read_dependency_names()
        and not first.predicates
        and all(
            each is first
            or (first.id in earlier[each.id] and first.within_inames <= each.within_inames)
            for each in users
        )
        for first in users
    )


def _is_independent(kernel: lp.LoopKernel, iname: str) -> bool:
    """Whether each written array has an axis on which every access has exactly *iname*."""
    accesses = _Accesses()
    for each in kernel.instructions:
        for expression in (*each.assignees, each.expression, *each.predicates):
            accesses(expression)
    for name in kernel.get_written_variables() - kernel.temporary_variables.keys():
        indices = accesses.indices.get(name, [()])
        if not any(all(i == Variable(iname) for i in axis) for axis in zip(*indices, strict=False)):
            return False
    return True


class _Accesses(WalkMapper[[]]):
    """Collects the indices at which each array is read or written."""

    def __init__(self) -> None:
        super().__init__()
        self.indices: dict[str, list[tuple[object, ...]]] = {}

    def visit(self, expr: object) -> bool:
        if isinstance(expr, Subscript | LinearSubscript) and isinstance(expr.aggregate, Variable):
            index = expr.index_tuple if isinstance(expr, Subscript) else ()
            self.indices.setdefault(expr.aggregate.name, []).append(index)
        return True
