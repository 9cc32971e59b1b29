"""The scalar functions of the operation table in JAX, overridden where JAX's are not NumPy's."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import jax.scipy.special

from arrayctx.core.dtypes import DType, integer_range
from arrayctx.targets.jax.complex_functions import COMPLEX_FUNCTIONS, ScalarFunction


def scalar_function(name: str, dtype: DType) -> ScalarFunction:
    """The function *name* for operands of *dtype*."""
    overrides = (f for (own, kinds), f in _OVERRIDES.items() if own == name and dtype.kind in kinds)
    return next(overrides, None) or getattr(jnp, name)


def _unless_by_zero(function: ScalarFunction) -> ScalarFunction:
    """Integer division by zero gives zero in NumPy."""
    return lambda a, b: jnp.where(b == 0, 0, function(a, jnp.where(b == 0, 1, b)))


def _integer_power(a: jax.Array, b: jax.Array) -> jax.Array:
    result = jnp.ones(jnp.broadcast_shapes(a.shape, b.shape), a.dtype)

    def step(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        result, a, b = state
        return jnp.where(b & 1, result * a, result), a * a, b >> 1

    powers: tuple[jax.Array, ...] = jax.lax.fori_loop(0, 8 * a.itemsize, step, (result, a, b))
    return powers[0]


def _integer_reciprocal(a: jax.Array) -> jax.Array:
    of_zero = integer_range(a.dtype)[0] if a.itemsize >= 4 else 0
    return jnp.where(a == 0, of_zero, jnp.where(jnp.abs(a) == 1, a, 0))


def _remainder(a: jax.Array, b: jax.Array) -> jax.Array:
    result = jnp.remainder(a, b)
    return jnp.where(result == 0, jnp.copysign(0, b), result)


def _floor_divide(a: jax.Array, b: jax.Array) -> jax.Array:
    rest = jnp.fmod(a, b)
    quotient = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0)))
    whole = jnp.floor(quotient)
    whole = jnp.where(quotient - whole > 0.5, whole + 1, whole)
    exact = a / b
    return jnp.where(b == 0, exact, jnp.where(quotient == 0, jnp.copysign(0, exact), whole))


def _lgamma(a: jax.Array) -> jax.Array:
    return jnp.where((a == 1) | (a == 2), 0, jax.lax.lgamma(a))


def _part_by_part(function: ScalarFunction) -> ScalarFunction:
    """Apply *function* to the real parts and to the imaginary parts.

    XLA would simplify a complex ``(a - b) + b`` or ``a + 0`` to ``a``.
    """
    return lambda a, b: jax.lax.complex(function(a.real, b.real), function(a.imag, b.imag))


def _complex_divide(a: jax.Array, b: jax.Array) -> jax.Array:
    return a / jnp.where(b == 0, 0, b)  # NumPy ignores the signs of a zero divisor.


def _keeping_nan(extremum: ScalarFunction) -> ScalarFunction:
    return lambda a, b: jnp.where(jnp.isnan(a), a, jnp.where(jnp.isnan(b), b, extremum(a, b)))


#: By the function's name, and the kinds of dtype for which JAX's own is not used.
_OVERRIDES: dict[tuple[str, str], ScalarFunction] = {
    ("erf", "f"): jax.scipy.special.erf,
    ("erfc", "f"): jax.scipy.special.erfc,
    ("lgamma", "f"): _lgamma,
    ("sign", "f"): lambda a: jnp.where(a == 0, 0, jnp.sign(a)),
    ("add", "c"): _part_by_part(jnp.add),
    ("subtract", "c"): _part_by_part(jnp.subtract),
    ("divide", "c"): _complex_divide,
    ("reciprocal", "iu"): _integer_reciprocal,
    ("reciprocal", "c"): lambda a: jnp.where(a == 0, complex("nan+nanj"), jnp.reciprocal(a)),
    ("power", "iu"): _integer_power,
    ("floor_divide", "iu"): _unless_by_zero(jnp.floor_divide),
    ("floor_divide", "f"): _floor_divide,
    ("remainder", "iu"): _unless_by_zero(jnp.remainder),
    ("remainder", "f"): _remainder,
    ("fmod", "iu"): _unless_by_zero(jnp.fmod),
    ("maximum", "c"): _keeping_nan(jnp.maximum),
    ("minimum", "c"): _keeping_nan(jnp.minimum),
    **{(name, "c"): function for name, function in COMPLEX_FUNCTIONS.items()},
}
