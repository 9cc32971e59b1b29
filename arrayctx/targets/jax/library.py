"""JAX's form of each library function, so that it runs on JAX's device."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax

from arrayctx.library.function import LibraryFunction


@functools.singledispatch
def on_jax(function: LibraryFunction, *operands: jax.Array) -> Sequence[jax.Array] | None:
    """The results of *function*, or None if only the host can compute them."""
    return None
