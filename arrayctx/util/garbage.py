"""Keeps Python's cycle collector from slowing the compiler down."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: How many new objects start a collection. Python's default is about a thousand.
THRESHOLD = 200_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Within this context, the collector runs far less often, unless it is off altogether.

    Compiling makes many objects that stay alive. At the default rate the collector goes over them
    again and again and finds nothing, which can take a quarter of the time.
    """
    usual = gc.get_threshold()[0]
    if not 0 < usual < THRESHOLD:
        yield
        return
    gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == THRESHOLD:
            gc.set_threshold(usual)
