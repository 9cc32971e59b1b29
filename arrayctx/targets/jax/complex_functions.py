"""Functions of complex numbers in JAX, where XLA's overflow early, cancel or miss a branch cut.

The formulas are those of ``codegen/library/complex.c``, with every branch computed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

ScalarFunction: TypeAlias = Callable[..., Array]

#: The functions of this module, by NumPy's names.
COMPLEX_FUNCTIONS: dict[str, ScalarFunction] = {}

_NAN = complex(math.nan, math.nan)


def _overrides(function: ScalarFunction) -> ScalarFunction:
    """Use *function* in place of JAX's of the same name, but keep JAX's derivative.

    The derivative of *function* itself would be NaN wherever a branch that is not taken overflows.
    """
    original = getattr(jnp, function.__name__)
    override = COMPLEX_FUNCTIONS[function.__name__] = jax.custom_jvp(function)
    override.defjvp(lambda at, along: (override(*at), jax.jvp(original, at, along)[1]))
    return function


def _times_i(z: Array) -> Array:
    return lax.complex(-z.imag, z.real)


def _over_i(z: Array) -> Array:
    return lax.complex(z.imag, -z.real)


def _scaled(z: Array, factor: float) -> Array:
    return lax.complex(z.real * factor, z.imag * factor)


def _cut_on_real_axis(function: ScalarFunction, z: Array) -> Array:
    """XLA takes the upper side of a branch cut for either zero. The lower is its mirror image."""
    upper = function(lax.complex(z.real, jnp.abs(z.imag)))
    return jnp.where(jnp.signbit(z.imag), upper.conj(), upper)


@_overrides
def sqrt(z: Array) -> Array:
    return _cut_on_real_axis(jnp.sqrt, z)


@_overrides
def exp2(z: Array) -> Array:
    return jnp.exp(_scaled(z, math.log(2)))


@_overrides
def expm1(z: Array) -> Array:
    x, y = z.real, z.imag
    real = jnp.expm1(x) * jnp.cos(y) - 2 * jnp.sin(y / 2) ** 2
    return lax.complex(real, jnp.exp(x) * jnp.sin(y))


@_overrides
def log(z: Array) -> Array:
    return _cut_on_real_axis(jnp.log, z)


@_overrides
def log2(z: Array) -> Array:
    return _scaled(log(z), 1 / math.log(2))


@_overrides
def log10(z: Array) -> Array:
    return _scaled(log(z), 1 / math.log(10))


@_overrides
def log1p(z: Array) -> Array:
    return jnp.where(jnp.abs(z) < 0.5, jnp.log1p(z), log(lax.complex(z.real + 1, z.imag)))


@_overrides
def power(a: Array, b: Array) -> Array:
    """Like NumPy, this multiplies if the exponent is a small integer."""
    is_small_integer = (b.imag == 0) & (b.real == jnp.trunc(b.real)) & (jnp.abs(b.real) < 100)
    bits, square, product = jnp.abs(b.real).astype("int32"), a, jnp.ones_like(a)
    for bit in (1, 2, 4, 8, 16, 32, 64):
        # Multiplying by the first 1 would make NaN of an infinite part.
        product = jnp.where(
            bits & bit, jnp.where(bits & (bit - 1), product * square, square), product
        )
        square = square * square
    product = jnp.where(b.real < 0, 1 / product, product)
    of_zero = jnp.where(b.real > 0, 0, jnp.array(_NAN, a.dtype))
    cases = [b == 0, a == 0, is_small_integer]
    return jnp.select(cases, [1, of_zero, product], jnp.exp(b * log(a)))


def _hyperbolic(x: Array, of_sinh: Array, of_cosh: Array) -> tuple[Array, Array]:
    """``sinh(x) * of_sinh`` and ``cosh(x) * of_cosh``, even where ``cosh(x)`` overflows."""
    root = jnp.exp(jnp.abs(x) / 4)

    def times(near: Array, sign: Array | int, factor: Array) -> Array:
        far = jnp.where(factor == 0, factor, factor * root * root * root * (root / 2))
        return jnp.where(jnp.abs(x) > 40, sign * far, near * factor)

    return times(jnp.sinh(x), jnp.sign(x), of_sinh), times(jnp.cosh(x), 1, of_cosh)


@_overrides
def sinh(z: Array) -> Array:
    return lax.complex(*_hyperbolic(z.real, jnp.cos(z.imag), jnp.sin(z.imag)))


@_overrides
def cosh(z: Array) -> Array:
    imag, real = _hyperbolic(z.real, jnp.sin(z.imag), jnp.cos(z.imag))
    return lax.complex(real, imag)


@_overrides
def tanh(z: Array) -> Array:
    x, s, c = z.real, jnp.sin(z.imag), jnp.cos(z.imag)
    h = jnp.sinh(x)
    size = h * h + c * c
    far = lax.complex(jnp.sign(x), 4 * s * c * jnp.exp(-2 * jnp.abs(x)))
    return jnp.where(jnp.abs(x) > 20, far, lax.complex(h * jnp.cosh(x) / size, s * c / size))


@_overrides
def sin(z: Array) -> Array:
    return _over_i(sinh(_times_i(z)))


@_overrides
def cos(z: Array) -> Array:
    return cosh(_times_i(z))


@_overrides
def tan(z: Array) -> Array:
    return _over_i(tanh(_times_i(z)))


@_overrides
def arcsin(z: Array) -> Array:
    return _cut_on_real_axis(jnp.arcsin, z)


@_overrides
def arccos(z: Array) -> Array:
    return _cut_on_real_axis(jnp.arccos, z)


@_overrides
def arcsinh(z: Array) -> Array:
    return _over_i(arcsin(_times_i(z)))


@_overrides
def arccosh(z: Array) -> Array:
    return _cut_on_real_axis(jnp.arccosh, z)


@_overrides
def arctanh(z: Array) -> Array:
    """XLA squares the imaginary part, which beside a pole is all that is left, and underflows."""
    x, y, result = z.real, z.imag, _cut_on_real_axis(jnp.arctanh, z)
    beside_pole = x * (math.log(2) - jnp.log(jnp.abs(y))) / 2
    real = jnp.where((jnp.abs(x) == 1) & (jnp.abs(y) < 1e-9), beside_pole, result.real)
    return lax.complex(real, result.imag)


@_overrides
def arctan(z: Array) -> Array:
    return _over_i(arctanh(_times_i(z)))
