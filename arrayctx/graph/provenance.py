"""Which line of the user's program made a node. That plays no part in a node's identity."""

from __future__ import annotations

import linecache
import os
import sys
import threading
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Origin(NamedTuple):
    filename: str
    line: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"

    @property
    def text(self) -> str:
        """The line itself, if its file can be read."""
        return linecache.getline(self.filename, self.line).strip()


class _Current(threading.local):
    origin: Origin | None = None


current = _Current()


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
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)
