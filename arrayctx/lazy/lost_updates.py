"""Warns of an augmented assignment that was meant to change an array in place.

On an immutable array, ``v += 1`` binds ``v`` to a new array. If that is never used, the statement
was written for its effect on the old one. Two analyses find this. The bytecode may show that the
variable is dead. Or a finished trace may show that no output depends on the update of an argument.
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

from arrayctx.core.errors import LostUpdateWarning
from arrayctx.graph import Graph, Input, Node, Reshape, View
from arrayctx.namespace.methods import ArrayMethods
from arrayctx.util.bytecode import dead_value

_MESSAGE = (
    "the result of this augmented assignment is never used. On a lazy context it makes a new "
    "array: the caller's array, and any of which it is a view, stay as they were. Return the "
    "result, or write x = actx.np.at(x)[index].add(value). To change arrays in place, make the "
    "context with mutable=True."
)

_IN_PLACE_METHODS = {
    name
    for name in vars(ArrayMethods)
    if name.startswith("__i") and f"__r{name[3:]}" in vars(ArrayMethods)
}
#: How many calls may lie between a container's in-place operator and that of a leaf.
_FORWARDING_DEPTH = 4


class _Statement(NamedTuple):
    filename: str
    line: int
    module: str

    def warn(self) -> None:
        registry = getattr(sys.modules.get(self.module), "__dict__", {})
        warnings.warn_explicit(
            _MESSAGE, LostUpdateWarning, *self, registry.setdefault("__warningregistry__", {})
        )


class Updates:
    """One trace's augmented assignments to its arguments, and to what is derived from those.

    That means their views, and the results of earlier such assignments.
    """

    def __init__(self) -> None:
        self._statements: dict[Node, _Statement] = {}

    def add(self, old: Node, new: Node, frame: FrameType) -> None:
        while isinstance(old.op, View | Reshape) and old.ndim:
            old = old.inputs[0]
        if isinstance(old.op, Input) or old in self._statements:
            self._statements[new] = _statement(frame)

    def __contains__(self, node: Node | None) -> bool:
        return node in self._statements

    def warn_of_unused(self, graph: Graph) -> None:
        """Warn of each statement whose result is not in *graph*, for any time that it ran."""
        if not self._statements:
            return
        computed = {(node.op, node.inputs) for node in graph.nodes}  # Whatever their tags are.
        used = {at for node, at in self._statements.items() if (node.op, node.inputs) in computed}
        for statement in sorted(set(self._statements.values()) - used):
            statement.warn()


class _Current(threading.local):
    updates: Updates | None = None


_current = _Current()


@contextmanager
def recording_updates() -> Iterator[Updates]:
    """Within this context, the updates of traced arguments are noted."""
    outer, _current.updates = _current.updates, Updates()
    try:
        yield _current.updates
    finally:
        _current.updates = outer


def note_update(old: Node | None, new: Node, is_shared: bool, frame: FrameType) -> None:
    """Check the augmented assignment that *frame* is running, from the node *old* to *new*.

    The array *is_shared* if with NumPy the change would show through another reference or view.
    """
    dead = dead_value(frame)
    if dead is not None and (is_shared or dead.is_parameter or dead.variable is None):
        _statement(frame).warn()
    elif _current.updates is not None and old is not None:
        _current.updates.add(old, new, frame)


def _statement(frame: FrameType) -> _Statement:
    """The line of *frame*, or the one that used a container's operator which has led to it."""
    outer, remaining = frame, _FORWARDING_DEPTH
    while outer.f_back and remaining:
        remaining -= 1
        if outer.f_code.co_name in _IN_PLACE_METHODS:
            frame, remaining = outer.f_back, _FORWARDING_DEPTH
        outer = outer.f_back
    return _Statement(frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__", ""))
