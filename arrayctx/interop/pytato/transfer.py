"""Moving the data that a pytato graph holds between the host and a device."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pytato as pt

from arrayctx.context import ArrayContext
from arrayctx.interop.pytato import versions
from arrayctx.interop.pytato.walk import EXPRESSIONS, map_data
from arrayctx.interop.pytato.writing import to_pytato
from arrayctx.lazy.array import LazyArray


def transfer_from_numpy(expr: pt.Array, actx: ArrayContext) -> pt.Array:
    """*expr* with a frozen array of *actx* for each NumPy array that it holds.

    *expr* is a pytato array, a ``DictOfNamedArrays``, or a lazy array to convert first.
    """
    return _transfer(
        expr,
        lambda data: actx.freeze(actx.from_numpy(data)) if isinstance(data, np.ndarray) else data,
    )


def transfer_to_numpy(expr: pt.Array, actx: ArrayContext) -> pt.Array:
    """*expr* with a NumPy array for each array of *actx* that it holds.

    *expr* is a pytato array, a ``DictOfNamedArrays``, or a lazy array to convert first.
    """
    return _transfer(
        expr, lambda data: data if isinstance(data, np.ndarray) else actx.to_numpy(data)
    )


def _transfer(expr: object, convert: Callable[[object], object]) -> pt.Array:
    if isinstance(expr, LazyArray):
        expr = to_pytato(expr)
    if not isinstance(expr, EXPRESSIONS):
        raise TypeError(
            f"expected a pytato array or DictOfNamedArrays, not a {type(expr).__name__}"
        )
    with versions.quietly():
        return map_data(expr, convert)
