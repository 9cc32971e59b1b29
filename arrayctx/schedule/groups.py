"""Fusion groups: the loop nests in the making, and which elements of which nodes they need."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from arrayctx.core.shapes import Shape
from arrayctx.graph import Node
from arrayctx.loopir import index as ix
from arrayctx.loopir.expr import Element, Expr
from arrayctx.loopir.index import Index
from arrayctx.schedule.reasons import Reason


class Write(NamedTuple):
    """``node[at] = value``, inside the loops of a group and the *inner* loops of a reduction."""

    node: Node
    at: Index
    value: Expr
    inner: Index = ()
    reason: Reason = Reason.IN_ORDER


@dataclass(eq=False)
class Group:
    """A loop nest in the making. Groups run in order of falling *level*."""

    level: int
    loops: Index
    #: The loops whose iterations must run one after another.
    ordered: Index = ()
    #: The call that this group stands for, in place of any loops.
    call: Node | None = None
    writes: list[Write] = field(default_factory=list)
    #: The value of each :class:`Element` that is computed here. All others are loaded.
    expansions: dict[Expr, Expr] = field(default_factory=dict)
    #: The nodes that it writes, and those that it would load if fusion stopped now.
    arguments: set[Node] = field(default_factory=set)

    @functools.cached_property
    def iterations(self) -> int:
        return ix.iterations(self.loops)

    def write(self, write: Write) -> None:
        self.writes.append(write)
        self.arguments.add(write.node)


class Use(NamedTuple):
    """A group's need for one element of a node, inside the *inner* loops of a reduction."""

    group: Group
    element: Expr
    inner: Index
    #: Whether it goes into an operand that a blocked contraction packs. It is then computed outside
    #: the group's last loop, unless it depends on that loop.
    packed: bool = False


class Grouping:
    """The groups so far, and their uses of the nodes that have not been placed yet."""

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self._uses: dict[Node, dict[tuple[Group, Expr], Use]] = {}

    def new_group(self, level: int, shape: Shape) -> Group:
        """A group with loops over *shape*."""
        self.groups.append(Group(level, ix.loops_over("i", shape)))
        return self.groups[-1]

    def read(
        self, group: Group, node: Node, index: Index, inner: Index = (), packed: bool = False
    ) -> Expr:
        """The element of *node* at *index*, which *group* uses from now on."""
        value = element(node, index)
        uses = self._uses.setdefault(node, {})
        if inner or (group, value) not in uses:
            uses[group, value] = Use(group, value, inner, packed)
        if not node.op.is_generated:
            group.arguments.add(node)
        return value

    def add_uses(self, node: Node, uses: Iterable[Use]) -> None:
        """Have *node* computed before the groups of *uses*, which are uses of another node."""
        self._uses.setdefault(node, {}).update(((use.group, use.element), use) for use in uses)

    def take_uses(self, node: Node) -> list[Use]:
        """The uses of *node*. They are complete once all its consumers are placed."""
        return list(self._uses.pop(node, {}).values())


@functools.lru_cache(maxsize=256)  # The consumers of a node mostly read it at one index.
def element(node: Node, index: Index) -> Expr:
    """The element of *node* at *index*."""
    return Expr(Element(node), index, node.dtype)
