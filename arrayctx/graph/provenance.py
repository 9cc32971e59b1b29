"""Records which line of the user's program made each node, for error messages and plans.

The line plays no part in a node's identity. Equal nodes are one object, so two functions may share
a node. The node keeps the line that first asked for it, and each function records its own lines for
such shared nodes in a :class:`SourceMap`.
"""

from __future__ import annotations

import linecache
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary, ref

if TYPE_CHECKING:
    from arrayctx.graph.node import Node

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Origin(NamedTuple):
    """A line of the user's source."""

    filename: str
    line: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"

    @property
    def text(self) -> str:
        """The line itself, if its file can be read."""
        return linecache.getline(self.filename, self.line).strip()


#: A node that was asked for, whether or not it existed already, and the line that did so.
Request: TypeAlias = tuple["ref[Node]", Origin | None]


class SourceMap:
    """The line at which one function last asked for each node that existed already."""

    def __init__(self) -> None:
        self.lines: WeakKeyDictionary[Hashable, Origin] = WeakKeyDictionary()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Within this context, ``node.origin`` names this function's lines."""
        outer = current.source_map, current.is_applied
        current.source_map, current.is_applied = self, True
        try:
            yield
        finally:
            current.source_map, current.is_applied = outer


class _Current(threading.local):
    def __init__(self) -> None:
        #: The line to which new nodes are attributed.
        self.origin: Origin | None = None
        #: The source map of the function being compiled, or else the one for all of this thread's
        #: other code.
        self.source_map = SourceMap()
        #: Whether ``node.origin`` consults the source map.
        self.is_applied = False
        #: While a function is traced and compiled, every node that it has asked for, in order.
        self.requests: list[Request] | None = None


current = _Current()


@contextmanager
def latest_lines() -> Iterator[None]:
    """Within this context, ``node.origin`` is the line that asked for the node most recently."""
    with current.source_map.applied():
        yield


class attributed_to:
    """Within this context, new nodes have the given origin."""

    __slots__ = ("_origin",)

    def __init__(self, origin: Origin | None) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._origin, current.origin = current.origin, self._origin

    def __exit__(self, *exception: object) -> None:
        current.origin = self._origin


def caller() -> Origin:
    """The innermost line that is running outside this package."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_PACKAGE) and (outer := frame.f_back):
        frame = outer
    return tuple.__new__(Origin, (frame.f_code.co_filename, frame.f_lineno))


def raised_at(error: BaseException, skip: Callable[[str], bool] = lambda module: False) -> Origin:
    """The innermost line that *error* has passed, outside this package and modules to *skip*."""
    import traceback

    lines = [
        Origin(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not skip(str(frame.f_globals.get("__name__")))
    ]
    return next((x for x in reversed(lines) if not x.filename.startswith(_PACKAGE)), caller())
