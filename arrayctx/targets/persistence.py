"""Keeps what a target makes of a graph on disk, so that another process need not make it again."""

from __future__ import annotations

import hashlib
import pickle
import sys
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from arrayctx.util.diskcache import DiskCache, package_digest

T = TypeVar("T")


def persistent(disk: DiskCache | None, key: Callable[[], object], make: Callable[[], T]) -> T:
    """The result of ``make()``, from *disk* if it is there under a ``key()`` of the same ``repr``.

    The key also covers all of arrayctx's source, so no entry of another version is ever unpickled.
    """
    if disk is None:
        return make()
    versions = package_digest(), sys.version, np.__version__
    name = hashlib.sha256(repr((versions, key())).encode()).hexdigest()
    if (stored := disk.load(name)) is not None:
        made: T = pickle.loads(stored)
        return made
    made = make()
    disk.store(name, pickle.dumps(made))
    return made
