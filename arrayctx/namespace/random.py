"""The routines of ``actx.random``. Entry ``k`` of a draw is a function of the key and of ``k``."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from arrayctx.core.dtypes import (
    FLOAT32,
    FLOAT64,
    UINT64,
    DType,
    integer_range,
    real_dtype,
    supported_dtype,
)
from arrayctx.core.shapes import Shape, ShapeLike, as_shape, broadcasts_to
from arrayctx.graph import Constant, Node, build
from arrayctx.graph.build import cast, pointwise
from arrayctx.namespace.routine import routine
from arrayctx.namespace.sizes import known_value, refuse_if
from arrayctx.namespace.threefry import UINT32, Words, encrypted, joined, words

# The numerators and denominators of the normal quantile function, highest power first, from
# Wichura, "Algorithm AS 241: The percentage points of the normal distribution" (1988).
_CENTRE = (
    (2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
     13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665),
    (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
     5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0),
)  # fmt: skip
_TAIL = (
    (0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
     3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835),
    (1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
     0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0),
)  # fmt: skip
_FAR_TAIL = (
    (2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
     0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103),
    (2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05, 0.0007868691311456133,
     0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0),
)  # fmt: skip


def _blocks(key: Node, shape: Shape, first: int = 0) -> Words:
    """64 random bits for each entry, from the counters that start at *first*."""
    counters = cast(build.reshape(build.iota(math.prod(shape)), shape), UINT64)
    return encrypted(_checked(key), pointwise("add", counters, first) if first else counters)


def _checked(key: Node) -> Node:
    if (key.shape, key.dtype) != ((2,), UINT32):
        raise TypeError(
            f"a key is a uint32 array of shape (2,), not {key.dtype} of shape {key.shape}. Make "
            "one with actx.random.key(seed), and use actx.vmap for several."
        )
    return key


def _as_keys(pair: Words) -> Node:
    columns = [build.reshape(word, (*word.shape, 1)) for word in pair]
    return build.concatenate(columns, pair[0].ndim)


def _bits_of(number: Node, name: str) -> Node:
    """An integer as 64 bits. A negative one wraps around."""
    if number.ndim or number.dtype.kind not in "iu":
        raise TypeError(f"{name} must be one integer, not {number.dtype} of shape {number.shape}")
    return cast(cast(number, number.dtype), UINT64)


@routine(None)
def key(seed: Node) -> Node:
    """The key for an integer of up to 64 bits: a ``uint32`` array of shape ``(2,)``."""
    return _as_keys(words(_bits_of(seed, "seed")))


@routine(None)
def split(key: Node, num: ShapeLike = 2) -> Node:
    """*num* independent keys, as the rows of an array. Do not use *key* again afterwards."""
    return _as_keys(_blocks(key, as_shape(num)))


@routine(None)
def fold_in(key: Node, data: Node) -> Node:
    """The key that :func:`split` gives in row *data*, such as the number of a step or a rank."""
    return _as_keys(encrypted(_checked(key), _bits_of(data, "data")))


def _floating(dtype: DTypeLike) -> DType:
    if (found := supported_dtype(dtype)) not in (FLOAT32, FLOAT64):
        raise TypeError(f"dtype must be float32 or float64, not {found}")
    return found


def _bound(given: Node | None, alias: Node | None, names: str, shape: Shape) -> Node | None:
    """A bound of a distribution, which the user may pass under JAX's name or NumPy's."""
    if given and alias:
        raise TypeError(f"pass {names}, but not both")
    if (bound := given or alias) and not broadcasts_to(bound.shape, shape):
        raise ValueError(f"a bound of shape {bound.shape} does not broadcast to the shape {shape}")
    return bound


def _scaled(bits: Node, dtype: DType, exponent: int) -> Node:
    return pointwise("multiply", cast(bits, dtype), 2.0**exponent)


def _fraction(high: Node, low: Node) -> Node:
    """The first 52 bits as a fraction in [0, 1). Each word converts exactly, and in vector code."""
    rest = _scaled(pointwise("right_shift", low, 12), FLOAT64, -52)
    return pointwise("add", _scaled(high, FLOAT64, -32), rest)


@routine(None, weak=True)
def uniform(
    key: Node,
    shape: ShapeLike = (),
    dtype: DTypeLike = np.float64,
    minval: Node | None = None,
    maxval: Node | None = None,
    *,
    low: Node | None = None,
    high: Node | None = None,
) -> Node:
    """Uniform random numbers in ``[minval, maxval)``, by default in ``[0, 1)``.

    *low* and *high* are NumPy's names for the same bounds.
    """
    shape, dtype = as_shape(shape), _floating(dtype)
    x, y = _blocks(key, shape)
    if dtype == FLOAT32:
        unit = _scaled(pointwise("right_shift", pointwise("bitwise_xor", x, y), 9), dtype, -23)
    else:
        unit = _fraction(x, y)
    least = _bound(minval, low, "minval or low", shape)
    limit = _bound(maxval, high, "maxval or high", shape)
    if not (least or limit):
        return unit
    least, limit = cast(least or build.constant(0), dtype), cast(limit or build.constant(1), dtype)
    width = pointwise("subtract", limit, least)
    valid = pointwise(
        "logical_and", pointwise("greater_equal", width, 0), pointwise("isfinite", width)
    )
    problem = "uniform needs bounds that are in order, and a finite distance apart"
    width = refuse_if(pointwise("logical_not", valid), problem, width)
    # The maximum keeps a compiler from fusing the product with the sum, which changes the bits.
    result = pointwise("add", pointwise("maximum", pointwise("multiply", unit, width), 0), least)
    return build.where(pointwise("less", result, limit), result, least)


def _polynomial(coefficients: Sequence[float], x: Node) -> Node:
    return functools.reduce(
        lambda value, c: pointwise("add", pointwise("multiply", value, x), c),
        coefficients[1:],
        build.constant(coefficients[0]),
    )


@routine(None)
def normal(key: Node, shape: ShapeLike = (), dtype: DTypeLike = np.float64) -> Node:
    """Normal random numbers with mean 0 and variance 1. A complex one has 1/2 in each part."""
    shape, dtype = as_shape(shape), supported_dtype(dtype)
    if dtype.kind == "c":
        pair = [fold_in(key, build.constant(k)) for k in range(2)]
        real, imag = (normal(each, shape, real_dtype(dtype)) for each in pair)
        whole = pointwise("add", real, pointwise("multiply", imag, 1j))
        return pointwise("multiply", whole, math.sqrt(0.5))
    x, y = _blocks(key, shape)
    first = x if _floating(dtype) == FLOAT64 else pointwise("bitwise_xor", x, y)
    # The probability of the nearer tail is the middle of a cell, and so is never 0.
    is_positive = pointwise("greater_equal", first, 2**31)
    first, y = (build.where(is_positive, pointwise("invert", each), each) for each in (first, y))
    if dtype == FLOAT64:
        tail = pointwise("add", _fraction(first, y), 2.0**-53)
    else:
        tail = pointwise("add", _scaled(first, dtype, -32), 2.0**-33)
    size = _upper_quantile(tail)
    return build.where(is_positive, size, pointwise("negative", size))


def _upper_quantile(tail: Node) -> Node:
    """The value that a normal number exceeds with the probability *tail*, which is at most 1/2."""
    q = pointwise("subtract", 0.5, tail)
    r = pointwise("sqrt", pointwise("negative", pointwise("log", tail)))
    top, bottom = (_polynomial(each, pointwise("subtract", r, 1.6)) for each in _TAIL)
    if tail.dtype == FLOAT64:  # 32 random bits never reach the far tail.
        far = [_polynomial(each, pointwise("subtract", r, 5.0)) for each in _FAR_TAIL]
        is_far = pointwise("greater", r, 5.0)
        top, bottom = build.where(is_far, far[0], top), build.where(is_far, far[1], bottom)
    inner = pointwise("subtract", 0.180625, pointwise("multiply", q, q))
    centre = [_polynomial(each, inner) for each in _CENTRE]
    is_central = pointwise("less_equal", q, 0.425)
    top = build.where(is_central, pointwise("multiply", centre[0], q), top)
    return pointwise("divide", top, build.where(is_central, centre[1], bottom))


def _high_product(x: Node, y: Node) -> Node:
    """The upper 64 bits of the product of 64-bit integers."""
    (a, b), (c, d) = ([cast(word, UINT64) for word in words(each)] for each in (x, y))

    def carried(product: Node, lower: Node) -> Node:
        return pointwise("add", product, pointwise("right_shift", lower, 32))

    middle = carried(pointwise("multiply", a, d), pointwise("multiply", b, d))
    other = pointwise(
        "add", pointwise("multiply", b, c), pointwise("bitwise_and", middle, 2**32 - 1)
    )
    return carried(carried(pointwise("multiply", a, c), middle), other)


def _inclusive(least: Node, limit: Node, dtype: DType) -> tuple[Node, Node]:
    """The least and the greatest integer to draw, as 64 bits."""
    if least.dtype.kind not in "iu" or limit.dtype.kind not in "iu":
        raise TypeError(f"the bounds must be integers, not {least.dtype} and {limit.dtype}")
    lowest, highest = integer_range(dtype)
    faults = [
        pointwise("less", least, lowest),
        pointwise("greater_equal", least, limit),
    ]
    if isinstance(limit.op, Constant):  # It may be 2**64, which no dtype holds.
        last = int(limit.op.value.real) - 1
        faults.append(build.constant(last > highest))
        greatest = build.constant(np.uint64(last % 2**64))
    else:
        faults.append(pointwise("greater", limit, min(highest + 1, 2**64 - 1)))
        greatest = pointwise("subtract", cast(cast(limit, limit.dtype), UINT64), 1)
    fault = functools.reduce(functools.partial(pointwise, "logical_or"), faults)
    problem = f"integers needs minval < maxval, and a range that {dtype} holds"
    return cast(cast(least, least.dtype), UINT64), refuse_if(fault, problem, greatest)


@routine(None, weak=True)
def integers(
    key: Node,
    shape: ShapeLike = (),
    minval: Node | None = None,
    maxval: Node | None = None,
    dtype: DTypeLike = np.int64,
    *,
    low: Node | None = None,
    high: Node | None = None,
) -> Node:
    """Uniform random integers in ``[minval, maxval)``. *minval* is 0 by default.

    *low* and *high* are NumPy's names for the same bounds. The probability of each integer is right
    to a relative 2**-32.
    """
    shape, dtype = as_shape(shape), supported_dtype(dtype)
    limit = _bound(maxval, high, "maxval or high", shape)
    if limit is None or dtype.kind not in "iu":
        raise TypeError("integers needs an upper bound, maxval or high, and an integer dtype")
    least = _bound(minval, low, "minval or low", shape) or build.constant(0)
    least, greatest = _inclusive(least, limit, dtype)
    reach = pointwise("subtract", greatest, least)
    count = pointwise("add", reach, 1)
    # The random bits are a fraction, and the offset is the whole part of that times the count.
    bits = joined(*_blocks(key, shape))
    offset = _high_product(bits, count)
    is_wide = pointwise("greater_equal", reach, 2**32)
    if dtype.itemsize == 8 and ((known := known_value(is_wide)) is None or known.any()):
        more = _high_product(joined(*_blocks(key, shape, 2**63)), count)
        carry = pointwise("less", pointwise("add", pointwise("multiply", bits, count), more), more)
        offset = pointwise("add", offset, pointwise("logical_and", is_wide, carry))
        offset = build.where(pointwise("equal", count, 0), bits, offset)
    return cast(pointwise("add", least, offset), dtype)
