"""Asks about other libraries' classes, without the cost of importing those libraries."""

from __future__ import annotations

import sys


def derives_from(kind: type, module: str, name: str) -> bool:
    """Whether *kind* is or inherits from ``module.name``. False if that is not imported yet."""
    return getattr(sys.modules.get(module), name, None) in kind.__mro__


def is_scipy_sparse(value: object) -> bool:
    """Whether *value* is one of SciPy's sparse matrices or arrays."""
    return (sparse := sys.modules.get("scipy.sparse")) is not None and sparse.issparse(value)
