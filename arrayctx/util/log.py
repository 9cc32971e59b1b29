"""The logger ``arrayctx``, for a program that may never import :mod:`logging`, which is slow."""

from __future__ import annotations

import sys
from typing import Literal, TypeAlias

#: The levels that nobody sees without having configured logging.
Level: TypeAlias = Literal["debug", "info"]


def log(message: str, *args: object, level: Level = "info") -> None:
    """Log ``message % args``, as from the caller's line."""
    if "logging" in sys.modules:
        import logging

        getattr(logging.getLogger("arrayctx"), level)(message, *args, stacklevel=2)
