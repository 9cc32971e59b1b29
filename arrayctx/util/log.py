"""Logs to the logger ``arrayctx`` without importing :mod:`logging`, which is slow to import.

If the program has not imported it either, then nobody has asked to see the messages.
"""

from __future__ import annotations

import sys
from typing import Literal, TypeAlias

#: The levels that nobody sees without having configured logging.
Level: TypeAlias = Literal["debug", "info"]


def log(message: str, *args: object, level: Level = "info") -> None:
    """Log ``message % args``. The record names the caller's line."""
    if "logging" in sys.modules:
        import logging

        getattr(logging.getLogger("arrayctx"), level)(message, *args, stacklevel=2)
