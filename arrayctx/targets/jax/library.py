"""JAX's form of each library function, so that it runs on JAX's device."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from arrayctx.library.fourier import Fourier
from arrayctx.library.function import LibraryFunction
from arrayctx.library.sorting import ArgSort, Sort


@functools.singledispatch
def on_jax(function: LibraryFunction, *operands: jax.Array) -> Sequence[jax.Array] | None:
    """The results of *function*, or None if only the host can compute them."""
    return None


@on_jax.register
def _fourier(function: Fourier, x: jax.Array) -> Sequence[jax.Array]:
    axes, lengths, norm = function.axes, function.lengths, function.norm
    if function.kind == "irfft":
        # Some devices would use the imaginary parts of the zero and Nyquist modes.
        modes = np.arange(x.shape[axes[0]]).reshape(-1, *[1] * ~axes[0])
        x = jnp.where(2 * modes % lengths[0] == 0, x.real, x)
        return [jnp.fft.irfft(x, lengths[0], axes[0], norm)]
    kind = function.kind
    while axes:  # XLA takes three axes at a time.
        x = getattr(jnp.fft, f"{kind}n")(x, axes=axes[-3:], norm=norm)
        axes, kind = axes[:-3], "fft" if kind == "rfft" else kind
    return [x]


@on_jax.register
def _sort(function: Sort, x: jax.Array) -> Sequence[jax.Array]:
    return [_sorted_by(x, x, function.axis)]


@on_jax.register
def _argsort(function: ArgSort, x: jax.Array) -> Sequence[jax.Array]:
    positions = jax.lax.broadcasted_iota(np.int64, x.shape, function.axis % x.ndim)
    return [_sorted_by(x, positions, function.axis)]


def _sorted_by(x: jax.Array, values: jax.Array, axis: int) -> jax.Array:
    """*values* in the order of *x*. As in NumPy, a complex number with a NaN part comes last."""
    keys = [jnp.isnan(x.real), jnp.isnan(x.imag), x.real, x.imag] if x.dtype.kind == "c" else [x]
    if values is keys[0]:
        return jax.lax.sort(x, axis % x.ndim)
    return jax.lax.sort([*keys, values], axis % x.ndim, num_keys=len(keys))[-1]
