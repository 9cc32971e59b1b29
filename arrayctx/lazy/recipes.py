"""Remembers which nodes a call makes, so that a Python loop outside ``compile`` records quickly.

Promotion, broadcasting and the tags of axes take most of the time of recording ``0.5 * u``. They
depend only on the numbers and on the specs of the arrays. So when a call recurs, it is made once
more on placeholders. The nodes that result are its *recipe*, and later calls only copy them.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from arrayctx.core.dtypes import is_scalar
from arrayctx.core.spec import ArraySpec
from arrayctx.graph import Constant, Data, Einsum, Graph, Input, Node, Pointwise, Reduce, View
from arrayctx.graph.primitives import Primitive
from arrayctx.graph.provenance import caller
from arrayctx.lazy.array import LazyArray
from arrayctx.namespace.call import AnyRoutine, RoutineCall
from arrayctx.util.caching import exact_key

#: After this many different calls, all recipes are dropped.
CAPACITY = 4096
#: The routines with recipes, besides the elementwise ones and the reductions.
_OTHERS = frozenset({"einsum", "power_operator", "zeros_like", "ones_like"})
#: Routines look only at the spec of an operand with one of these primitives. They may fold a
#: constant or a view, so those can have no recipe.
_OPAQUE = frozenset({Data, Pointwise, Reduce, Einsum})


class Recipe(NamedTuple):
    """Each step's inputs are positions among the operands, the constants and the earlier steps."""

    constants: Sequence[Node]
    steps: Sequence[tuple[Primitive, Sequence[int], ArraySpec]]


class Recipes:
    """One context's recipes, by the routine and the descriptions of its arguments."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Recipe] = {}
        #: For each call that has been seen: whether it was seen only once, and so may yet get a
        #: recipe.
        self._seen: dict[Hashable, bool] = {}

    def follow(self, actx: object, routine: AnyRoutine, args: Sequence[object]) -> Node | None:
        """The result of a call on *actx*, if it has a recipe."""
        nodes: list[Node] = []
        if (recipe := self._known.get(_key(actx, routine, args, nodes))) is None:
            return None
        nodes += recipe.constants
        origin = caller()
        for op, positions, spec in recipe.steps:
            nodes.append(Node(op, map(nodes.__getitem__, positions), spec, origin))
        return nodes[-1]

    def note(self, actx: object, call: RoutineCall, args: Sequence[object]) -> None:
        """Note that *call* has succeeded. The second time, it gets a recipe if it can have one."""
        if (key := _key(actx, call.routine, args, [])) is None:
            return
        if len(self._seen) >= CAPACITY:
            self._known, self._seen = {}, {}
        is_second, self._seen[key] = self._seen.get(key), key not in self._seen
        if is_second and (recipe := _recipe_for(call)):
            self._known[key] = recipe


def _key(
    actx: object, routine: AnyRoutine, args: Sequence[object], nodes: list[Node]
) -> Hashable | None:
    """The key of a call's recipe, or None if it can have none. Its operands join *nodes*."""
    if not (routine.is_elementwise or routine.collapse == "flatten" or routine.name in _OTHERS):
        return None
    key: list[Hashable] = [routine]
    for arg in args:
        if type(arg) is LazyArray and arg._context is actx:
            node = arg._node or arg.node
            if type(node.op) not in _OPAQUE or node.trace or node.spec.weak:
                return None
            key.append(node.spec)
            nodes.append(node)
        elif type(arg) is float and arg:  # Zeros need an exact key, for their sign.
            key.append(arg)
        elif is_scalar(arg) or type(arg) is str:
            key.append(exact_key(arg))
        else:
            return None
    return tuple(key) if nodes else None


def _recipe_for(call: RoutineCall) -> Recipe | None:
    placeholders = {
        k: Node(Input(f"operand{k}"), (), each.node.spec)
        for k, each in enumerate(call.operands)
        if isinstance(each, LazyArray)
    }
    if any(node.dtype.kind == "c" for node in placeholders.values()):
        return None  # A cast may warn.
    try:
        result = call.build(placeholders.__getitem__)
    except (TypeError, ValueError):  # It needs the values, as it does those of an axis.
        return None
    if not isinstance(result, Node) or not result.inputs or result.spec.weak:
        return None
    nodes = [node for node in Graph.of(result).nodes if node not in placeholders.values()]
    if not all(isinstance(x.op, Constant | Pointwise | Reduce | Einsum | View) for x in nodes):
        return None
    constants, steps = [x for x in nodes if not x.inputs], [x for x in nodes if x.inputs]
    positions = {node: k for k, node in enumerate([*placeholders.values(), *constants, *steps])}
    return Recipe(constants, [(x.op, [positions[y] for y in x.inputs], x.spec) for x in steps])
