"""Small programs that array compilers have got wrong, in the form of ``pitfalls.py``.

Their arrays are long enough, and of awkward enough lengths, to reach vectorised and blocked loops.
"""

import numpy as np

_NAN, _INF = float("nan"), float("inf")


def _cycle(dtype, *values, n=1003):
    return np.resize(np.array(values, dtype=dtype), n)


def _real(*shape, dtype="f8", seed=0):
    return (0.5 + np.random.default_rng(seed).random(shape)).astype(dtype)


def _ints(low, high, *shape, dtype="i8", seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def _at(xp, x, index, method, values):
    if xp is not np:
        return getattr(xp.at(x)[index], method)(values)
    x = x.copy()
    if method == "set":
        x[index] = values
    else:
        {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}[method].at(
            x, index, values
        )
    return x


def fuse_pad_of_long_sum(xp, put, compile):
    """Padding fused into the last stage of a long sum loses its fill value.

    source: https://github.com/pytorch/pytorch/issues/189895
    """

    def f(m):
        counts = xp.sum(m, axis=1, dtype="i4")
        return (
            xp.pad(counts, (1, 0)),
            xp.pad(xp.cumsum(counts), (2, 1), constant_values=-7),
            xp.pad(xp.max(m, axis=0, keepdims=True), 1),
        )

    return compile(f)(put(_ints(0, 2, 1, 300_007, dtype="?")))


def fuse_pad_through_division(xp, put, compile):
    """A pad moved ahead of a division or exp turns its zeros into other values.

    source: https://github.com/tinygrad/tinygrad/pull/10322
    """

    def f(x, k):
        return (
            xp.sum(xp.pad(xp.reciprocal(x), 3), axis=0),
            xp.pad(xp.exp(x), 2) * 2,
            xp.concatenate([k, xp.floor_divide(1000, k)], axis=1),
        )

    return compile(f)(put(_real(67, 129)), put(_ints(1, 9, 67, 129)))


def fuse_reversed_update(xp, put, compile):
    """An update of a reversed slice from a reversed operand writes one entry.

    source: https://github.com/ml-explore/mlx/issues/3716
    """

    def f(x):
        return (
            _at(xp, xp.zeros_like(x), np.s_[::-1], "add", 3 * x[::-1]),
            _at(xp, x, np.s_[-2::-3], "set", x[:0:-3] + 1),
        )

    return compile(f)(put(_real(1003)))


def index_negative_numerator(xp, put, compile):
    """Index simplification treats // and % of a negative number as C does.

    source: https://github.com/tinygrad/tinygrad/pull/10064
    """

    def f(x):
        i = xp.arange(1003) - 500
        y = xp.reshape(xp.flip(xp.reshape(x, (17, 59)), 1).T, (17, 59))
        return (
            x[xp.floor_divide(i, 7)],
            x[xp.remainder(3 * i, -11)],
            xp.floor_divide(5 - i, -3),
            xp.ravel(xp.roll(y, -4, 1)[::-1])[::-7],
        )

    return compile(f)(put(_ints(0, 10**6, 1003)))


def reduce_argmin_of_transpose(xp, put, compile):
    """argmin of a transposed expression counts in memory order, also among ties and NaN.

    source: https://github.com/pytorch/pytorch/issues/197739
    """
    holes = _real(67, 129)
    holes[[60, 3, 66], [2, 100, 128]] = _NAN

    def f(k, x):
        return (
            xp.argmin(k.T + 1),
            xp.argmax(k[::-1].T * 2),
            xp.argmax(k.T + 1, axis=1),
            xp.argmin(x.T + 0.5),
            xp.argmax(x.T * 2, axis=0),
            xp.argmax(xp.greater(k, 48).T),
        )

    return compile(f)(put(_ints(0, 50, 67, 129)), put(holes))


def scan_of_infinities(xp, put, compile):
    """A blocked running sum makes NaN from infinities of one sign.

    source: https://github.com/pytorch/pytorch/issues/132107
    """
    x = np.ones(200_003)
    x[70_001::9] = _INF

    def f(x):
        return xp.cumsum(x), xp.cumprod(x), xp.cumsum(xp.reshape(x[3:], (4, -1)), axis=1)

    return compile(f)(put(x))


def fold_unsigned_constant(xp, put, compile):
    """A folded unsigned constant does not wrap before it meets a float.

    source: https://github.com/pytorch/pytorch/issues/161763
    """

    def f(x):
        c = xp.full((), 9, dtype="u1")
        return (
            xp.add(xp.negative(c), x),
            xp.add(xp.full((1003,), 200, dtype="u1") * 2, x),
            xp.multiply(xp.astype(xp.full((1003,), 0.1), "f4"), x),
        )

    return compile(f)(put(_real(1003)))


def fold_constant_digits(xp, put, compile):
    """A constant is printed into the kernel with too few digits.

    source: https://github.com/ml-explore/mlx/issues/4503
    """
    values = [1 / 3, 1 + 2.0**-52, 0.1 + 0.2, 1 + 2.0**-24 + 2.0**-50, 16777217.0]

    def f(x, y):
        return tuple(xp.equal(a, c) for a in (x, y) for c in values)

    return compile(f)(put(_cycle("f8", *values, 1, 0.3)), put(_cycle("f4", *values, 1, 0.3)))


def simplify_inverse_pairs(xp, put, compile):
    """log(exp(x)) and sqrt(x*x) are cancelled, which hides an overflow.

    source: https://github.com/openxla/xla/issues/42732
    """

    def f(x):
        return xp.log(xp.exp(x)), xp.sqrt(x * x), xp.exp(xp.log(x)), xp.square(xp.sqrt(x))

    return compile(f)(put(_cycle("f4", 95, 3e20, -200, 2, -3)))


def simplify_log_of_power(xp, put, compile):
    """log(x**y) becomes y * log|x|, which hides a NaN.

    source: https://github.com/tensorflow/tensorflow/issues/57744
    """

    def f(x):
        return (
            xp.log(xp.power(x, x)),
            xp.power(xp.power(x, 0.5), 2.0),
            xp.power(xp.power(x, 2.0), 0.5),
        )

    return compile(f)(put(_cycle("f8", -2.5, -3, 2, 0, 400)))


def scatter_repeated_reads_itself(xp, put, compile):
    """A scatter with repeated indices is fused with the gather that feeds it.

    source: https://github.com/pytorch/pytorch/issues/174074
    """

    def f(x, i):
        y = x + 1
        return _at(xp, y, i, "set", y[i] + y[i]), _at(xp, y, i, "add", y[i[::-1]])

    return compile(f)(put(_ints(0, 99, 67, 129)), put(_ints(0, 67, 1003)))


def einsum_repeated_index_first(xp, put, compile):
    """A repeated index that is not last puts the axes in the wrong order.

    source: https://github.com/tinygrad/tinygrad/pull/18229
    """

    def f(a, v):
        return (
            xp.einsum("iij->ij", a),
            xp.einsum("iij->i", a),
            xp.einsum("iji,j->ji", a, v),
            xp.einsum("iii", a),
            xp.einsum("ii...->...i", a),
            xp.einsum("iij,kkj", a, a),
        )

    return compile(f)(put(_ints(0, 99, 35, 35, 35)), put(_ints(0, 99, 35)))


def complex_large_arguments(xp, put, compile):
    """tan and the inverse functions overflow or cancel far from the origin.

    source: https://github.com/jax-ml/jax/issues/17172
    """

    def f(z):
        return (
            xp.tan(z),
            xp.tanh(z),
            xp.arccos(z),
            xp.arcsinh(z),
            xp.log1p(z),
            xp.sqrt(z),
            xp.abs(z),
        )

    return compile(f)(put(_cycle("c8", -2 - 60j, -3 - 7000j, 900 + 1j, 6e19 + 2j, 2 + 1e30j)))


def complex_sine_on_imaginary_axis(xp, put, compile):
    """sin and cos of a large imaginary number make NaN from 0 * inf.

    source: https://github.com/jax-ml/jax/issues/19754
    """

    def f(z):
        return tuple(
            part(v)
            for v in (xp.sin(z), xp.cos(z), xp.sinh(z), xp.exp(z))
            for part in (xp.real, xp.imag)
        )

    return compile(f)(put(_cycle("c16", 900j, -900j, 900, 710.2j, 2j)))


def nan_searchsorted(xp, put, compile):
    """searchsorted puts a float32 NaN first instead of last.

    source: https://github.com/numba/numba/issues/10156
    """

    def f(table, x):
        return xp.searchsorted(table, x), xp.searchsorted(table, x, side="right")

    table = np.sort(
        np.concatenate([_cycle("f4", 1, 2, 0, -_INF, _INF, n=129), _cycle("f4", _NAN, n=3)])
    )
    return compile(f)(put(table), put(_cycle("f4", _NAN, 1, -0.0, _INF, -_INF, 1.5, -_NAN)))


def compile_constant_changed_in_trace(xp, put, compile):
    """A host array that a trace uses again is copied too often, or too seldom to see a change.

    source: https://github.com/jax-ml/jax/issues/5308
    """

    def f(x):
        weights = np.zeros(1003)
        for k in range(4):
            weights[k::4] = k + 1
            x = xp.add(x, xp.array(weights)) * 0.5
        return x

    return compile(f)(put(_real(1003)))


def simplify_square_taken_as_positive(xp, put, compile):
    """A signed square is assumed not to be negative, although it wraps around.

    source: https://github.com/pytorch/pytorch/issues/187018
    """

    def f(k):
        s = k * k
        return xp.abs(s), xp.less(s, 0), xp.floor_divide(s, 4), xp.fmod(s, 7)

    return compile(f)(put(_cycle("i4", 50_000, -46_341, 3, 0, -7)))
