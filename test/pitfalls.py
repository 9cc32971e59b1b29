"""Small programs that array libraries have got wrong. Plain NumPy gives the right answers.

Each public function takes a namespace, a function that moves an array to the device, and one that
compiles. Its docstring names the fault, and the public report of it if there is one. Where it
says ``refusal ok``, a context that traces may answer with a clear error.
"""

import numpy as np

_NAN, _INF = float("nan"), float("inf")


def _a(dtype, *values):
    return np.array(values, dtype=dtype)


def _grid(*shape, dtype="f8"):
    return (np.arange(int(np.prod(shape))) + 1).astype(dtype).reshape(shape)


def _chain(x, steps):
    for _ in range(steps):
        x = 0.999 * x + 0.5
    return x


def dtype_f32_python_scalar(xp, put, compile):
    """A Python float widens float32."""
    return 0.3 * put(_a("f4", 1, 2, 3)) + 2


def dtype_f32_numpy_scalar(xp, put, compile):
    """A NumPy float64 scalar is treated as weak."""
    return put(_a("f4", 1, 2, 3)) * np.float64(0.3)


def dtype_minimum_python_scalar(xp, put, compile):
    """minimum with a Python int widens float32.

    source: https://github.com/inducer/pytato/issues/414
    """
    return xp.minimum(put(_a("f4", 4, 40, 400)), 50)


def dtype_where_python_scalar(xp, put, compile):
    """where with a Python float branch widens float32."""
    x = put(_a("f4", -1, 2, -3))
    return xp.where(xp.greater(x, 0), x, 0.5)


def dtype_i32_plus_f32(xp, put, compile):
    """int32 with float32 does not give float64.

    source: https://github.com/jax-ml/jax/pull/1815
    """
    return put(_a("i4", 2**24 + 1, 5)) + put(_a("f4", -(2**24), 0.5))


def dtype_int_true_divide(xp, put, compile):
    """int32 / int32 does not give float64.

    source: https://github.com/inducer/pyopencl/pull/533
    """
    return put(_a("i4", 1, -7, 10)) / put(_a("i4", 3, 2, 4))


def dtype_bool_add(xp, put, compile):
    """bool + bool counts instead of acting as logical or."""
    return (put(_a("?", 1, 1, 0)) + put(_a("?", 1, 0, 0))) * 1.5


def dtype_comparison_is_bool(xp, put, compile):
    """A comparison does not return bool."""
    return xp.less(put(_a("f8", 1, 5)), put(_a("f8", 2, 3)))


def dtype_invert_mask(xp, put, compile):
    """~mask flips bits instead of truth values."""
    x = put(_a("f8", -1, 2))
    return ~xp.greater(x, 0)


def dtype_u32_plus_i32(xp, put, compile):
    """Mixed signedness is added in 32 bits.

    source: https://github.com/jax-ml/jax/issues/4187
    """
    return put(_a("u4", 4_000_000_000, 1)) + put(_a("i4", 2_000_000_000, -5))


def dtype_u8_wraps_midway(xp, put, compile):
    """A uint8 intermediate does not wrap before it is used."""
    return (put(_a("u1", 200, 10)) + put(_a("u1", 100, 20))) * 0.5


def dtype_python_complex(xp, put, compile):
    """A Python complex scalar has no size, or the wrong one.

    source: https://github.com/inducer/pytato/issues/246
    """
    return put(_a("f4", 1, -2)) * (0.5 + 2j)


def dtype_sqrt_of_int(xp, put, compile):
    """A math function of integers does not give float64.

    source: https://github.com/inducer/loopy/pull/1051
    """
    return xp.sqrt(put(_a("i4", 2, 9, 10)))


def arith_floordiv_negative(xp, put, compile):
    """Integer // rounds toward zero."""
    return put(_a("i8", -7, 7, -7, 7)) // put(_a("i8", 2, -2, -2, 2))


def arith_float_mod(xp, put, compile):
    """Float % is missing or takes the sign of the dividend."""
    return put(_a("f8", -5.5, 5.5)) % 2.0


def arith_int_floordiv_zero(xp, put, compile):
    """Integer // 0 gives junk or a crash instead of 0.

    source: https://github.com/jax-ml/jax/issues/37819
    """
    return put(_a("i4", 9, 0, -9, 8)) // put(_a("i4", 0, 0, 0, 2))


def arith_int_power(xp, put, compile):
    """Integer power loses digits above 2**53.

    source: https://github.com/inducer/loopy/pull/186
    """
    return put(_a("i8", 3, -7, 0)) ** put(_a("i8", 39, 21, 0))


def arith_scalar_divide_exact(xp, put, compile):
    """Division by a scalar becomes multiplication by its reciprocal.

    source: https://github.com/jax-ml/jax/issues/25601
    """
    return xp.greater_equal(put(_a("f8", 49, 98)) / 49.0, 1.0)


def arith_fused_multiply_add(xp, put, compile):
    """a*a - b*b with a == b is not zero (contraction into FMA).

    source: https://github.com/jax-ml/jax/issues/26147
    """
    h = _a("f8", 0.1, 0.7, 1.3)
    return compile(lambda a, b: xp.sqrt(a * a - b * b))(put(h), put(h))


def arith_reassociation(xp, put, compile):
    """Floating-point sums are regrouped.

    source: https://github.com/jax-ml/jax/issues/6566
    """
    return compile(lambda x: (x + 1e20) - 1e20)(put(_a("f8", 1, 2)))


def arith_parentheses_kept(xp, put, compile):
    """a + (b + c) is evaluated from left to right."""
    a, b, c = (put(_a("f8", v, 1)) for v in (1, 1e20, -1e20))
    return a + (b + c)


def arith_subnormal(xp, put, compile):
    """Subnormal inputs are flushed to zero.

    source: https://github.com/jax-ml/jax/issues/26658
    """
    return put(_a("f8", 3e-310, 1.0)) * 1e300


def arith_equality_operator(xp, put, compile):
    """== compares array objects instead of their entries."""
    k = put(_a("i8", 0, 1, 0))
    return xp.where(k == 0, put(_a("f8", 1, 2, 3)), put(_a("f8", -1, -2, -3)))


def nan_max_min(xp, put, compile):
    """max and min skip NaN.

    source: https://github.com/inducer/pyopencl/issues/583
    """
    x = put(_a("f8", 2, _NAN, -3))
    return xp.max(x), xp.min(x)


def nan_where_unselected(xp, put, compile):
    """NaN leaks out of the branch that where did not pick."""
    x = put(_a("f8", -4, 9))
    return xp.where(xp.greater(x, 0), xp.sqrt(x), x)


def nan_times_zero(xp, put, compile):
    """0 * x is simplified to 0 although x is not finite."""
    return 0 * put(_a("f8", _NAN, _INF, 1))


def nan_infinite_literal(xp, put, compile):
    """An infinite scalar cannot be written into generated code."""
    x = put(_a("f8", -1, 2))
    return xp.where(xp.greater(x, 0), x, -_INF)


def complex_sqrt_branch_cut(xp, put, compile):
    """Complex sqrt picks the wrong side of the cut."""
    return xp.sqrt(put(_a("c16", complex(-4, 0.0), complex(-4, -0.0), 3 + 4j)))


def complex_vdot(xp, put, compile):
    """vdot conjugates the wrong argument or none."""
    return xp.vdot(put(_a("c16", 1 + 2j, 3j)), put(_a("c16", 2 - 1j, 1 + 1j)))


def empty_sum(xp, put, compile):
    """The sum of no entries is not 0.

    source: https://github.com/inducer/pyopencl/issues/330
    """
    return xp.sum(put(np.zeros(0)))


def empty_reshape(xp, put, compile):
    """An empty array cannot be reshaped.

    source: https://github.com/inducer/pytato/issues/157
    """
    return xp.reshape(put(np.zeros((0, 6))), (2, 0, 3))


def empty_slice_arithmetic(xp, put, compile):
    """Arithmetic on an empty slice fails.

    source: https://github.com/inducer/pyopencl/pull/638
    """
    return 2.0 * put(_grid(5))[3:3]


def zerod_broadcast(xp, put, compile):
    """A 0-d device array does not broadcast.

    source: https://github.com/inducer/pyopencl/issues/498
    """
    return put(_grid(4)) * put(np.array(2.5))


def zerod_reduction_result(xp, put, compile):
    """A full reduction has shape (1,) instead of ().

    source: https://github.com/inducer/meshmode/issues/91
    """
    return xp.sum(put(_grid(2, 3)))


def layout_c_plus_fortran(xp, put, compile):
    """C-ordered and F-ordered operands are paired in memory order.

    source: https://github.com/inducer/pyopencl/issues/681
    """
    h = _grid(3, 4)
    return put(h) + put(np.asfortranarray(10 * h))


def layout_put_negative_stride(xp, put, compile):
    """A reversed, strided host view is refused or misread."""
    return put(_grid(8)[::-2]) + 1.0


def layout_strided_arithmetic(xp, put, compile):
    """Arithmetic on strided device views is refused or misread.

    source: https://github.com/inducer/pyopencl/issues/70
    """
    x = put(_grid(8))
    return x[::2] + x[1::2]


def layout_sum_of_column(xp, put, compile):
    """A reduction ignores the strides of its input."""
    return xp.sum(put(_grid(4, 3))[:, 1])


def layout_concatenate_columns(xp, put, compile):
    """concatenate along the last axis is refused or misplaced."""
    return xp.concatenate([put(_grid(2, 2)), put(-_grid(2, 3))], axis=1)


def layout_stack_mixed_dtype(xp, put, compile):
    """stack takes the dtype of its first input."""
    return xp.stack([put(_a("i8", 1, 2)), put(_a("f8", 0.5, 1.5))])


def broadcast_column_row(xp, put, compile):
    """Shapes (n, 1) and (m,) do not broadcast.

    source: https://github.com/inducer/grudge/issues/345
    """
    return put(_grid(3, 1)) * put(_grid(4))


def index_negative_gather(xp, put, compile):
    """Negative entries of an index array do not count from the end.

    source: https://github.com/inducer/pytato/pull/136
    """
    return put(_grid(5))[put(_a("i8", -1, 0, -5, 2))]


def index_gather_rows(xp, put, compile):
    """An index array on a matrix picks entries instead of rows."""
    return put(_grid(4, 3))[put(_a("i4", 2, 0))]


def index_newaxis_ellipsis(xp, put, compile):
    """None and ... are not understood in an index."""
    return put(_grid(2, 3))[None, ..., -1]


def index_boolean_mask(xp, put, compile):
    """A mask is read as integer positions.

    refusal ok
    """
    x = put(_a("f8", 5, -6, 7, -8))
    return x[xp.greater(x, 0)]


def reduce_negative_axis(xp, put, compile):
    """axis=-1 is refused or ignored.

    source: https://github.com/inducer/grudge/issues/251
    """
    return xp.sum(put(_grid(2, 3)), axis=-1)


def reduce_axis_tuple(xp, put, compile):
    """A tuple of axes is refused, or max starts from 0."""
    return xp.max(put(-_grid(2, 3, 4)), axis=(0, 2))


def reduce_keepdims(xp, put, compile):
    """keepdims is refused.

    source: https://github.com/inducer/grudge/issues/184
    """
    return xp.sum(put(_grid(2, 3)), axis=1, keepdims=True)


def reduce_i32_sum_widens(xp, put, compile):
    """An int32 sum overflows instead of widening to int64."""
    return xp.sum(put(np.full(3, 2_000_000_000, dtype="i4")))


def reduce_f32_sum_accuracy(xp, put, compile):
    """A long float32 sum drifts because it is accumulated serially.

    source: https://github.com/jax-ml/jax/issues/585
    """
    return xp.sum(put(np.full(2_000_000, 0.3, dtype="f4")))


def reduce_norm_matrix(xp, put, compile):
    """The default matrix norm is not the Frobenius norm."""
    return xp.linalg.norm(put(_grid(2, 3)))


def einsum_matrix_product(xp, put, compile):
    """A contraction with a transposed output is wrong."""
    return xp.einsum("ab,bc->ca", put(_grid(2, 3)), put(_grid(3, 4)))


def einsum_implicit_ellipsis(xp, put, compile):
    """Implicit output and ... are refused."""
    return xp.einsum("...b,b", put(_grid(2, 3)), put(_grid(3)))


def einsum_length_one_axis(xp, put, compile):
    """An axis of length 1 does not broadcast in einsum."""
    return xp.einsum("ab,ab->a", put(_grid(2, 1)), put(_grid(2, 3)))


def alias_host_write_after_put(xp, put, compile):
    """put shares memory with the caller's (64-byte aligned) array.

    source: https://github.com/jax-ml/jax/issues/37830
    """
    raw = np.ones(4096 + 8)
    h = raw[(-raw.ctypes.data % 64) // 8 :][:4096]
    x = put(h)
    h[:] = -9
    return x


def alias_compiled_output_reused(xp, put, compile):
    """A second call overwrites the result of the first."""
    f = compile(lambda x: 2.0 * x)
    first = f(put(_grid(3)))
    return first, f(first)


def compile_scalar_changes(xp, put, compile):
    """The first value of a scalar argument is baked in."""
    f = compile(lambda x, dt: dt * x)
    x = put(_grid(3))
    return f(x, 0.5), f(x, 0.25)


def compile_scalar_stays_weak(xp, put, compile):
    """A Python float argument widens float32 once compiled."""
    return compile(lambda x, dt: dt * x)(put(_a("f4", 1, 2)), 0.1)


def compile_none_argument(xp, put, compile):
    """None is refused as an argument."""
    return compile(lambda x, w: x + 1.0 if w is None else x * w)(put(_grid(3)), None)


def compile_tuple_output(xp, put, compile):
    """A tuple cannot be returned.

    source: https://github.com/inducer/pytato/issues/155
    """
    return compile(lambda x: (x + 1.0, 2.0 * x))(put(_grid(3)))


def compile_dict_in_out(xp, put, compile):
    """A dict cannot be passed or returned."""
    out = compile(lambda s: {"u": s["v"], "v": -s["u"]})(
        {"u": put(_grid(2)), "v": put(3 * _grid(2))}
    )
    return out["u"], out["v"]


def compile_unused_argument(xp, put, compile):
    """An argument that the function ignores breaks the call."""
    return compile(lambda t, x, y: 3.0 * x)(0.5, put(_grid(3)), put(_grid(2)))


def compile_returns_input(xp, put, compile):
    """Returning an argument unchanged fails."""
    return compile(lambda x: x)(put(_grid(3)))


def compile_returns_constant(xp, put, compile):
    """Returning a captured array fails."""
    table = put(7 * _grid(3))
    return compile(lambda x: table)(put(_grid(2)))


def compile_shape_dtype_change(xp, put, compile):
    """A program is reused for another shape or dtype."""
    f = compile(lambda x: x + x)
    return f(put(_grid(3))), f(put(_grid(2, 2))), f(put(_grid(3, dtype="i4")))


def compile_nested(xp, put, compile):
    """A compiled function cannot call another."""
    inner = compile(lambda x: x * x)
    return compile(lambda x: inner(x + 1.0) - x)(put(_grid(3)))


def compile_branch_on_value(xp, put, compile):
    """bool() of a traced value is always true.

    refusal ok
    source: https://github.com/inducer/pytato/issues/110
    """
    f = compile(lambda x: x + 1.0 if xp.greater(xp.sum(x), 0) else x - 1.0)
    return f(put(_grid(3))), f(put(-_grid(3)))


def compile_leaked_tracer(xp, put, compile):
    """A value leaked from one trace is rebound to another call's input.

    refusal ok
    source: https://github.com/jax-ml/jax/issues/3086
    """
    kept = []

    def remember(x):
        kept.append(2.0 * x)
        return x + 1.0

    compile(remember)(put(_grid(3)))
    return compile(lambda y: y + kept[0])(put(100 * _grid(3)))


def scale_chain_300(xp, put, compile):
    """A chain of 300 operations exhausts the stack."""
    return compile(lambda x: _chain(x, 150))(put(_grid(3)))


def scale_chain_5000(xp, put, compile):
    """A chain of 5,000 operations exhausts the stack or the clock."""
    return compile(lambda x: _chain(x, 2500))(put(_grid(3)))


def scale_diamond(xp, put, compile):
    """Shared subexpressions are expanded exponentially (30 levels).

    source: https://github.com/inducer/pymbolic/issues/73
    """

    def f(x):
        for _ in range(30):
            x = 0.25 * x + 0.5 * x
        return x

    return compile(f)(put(_grid(3)))


def scale_many_arguments(xp, put, compile):
    """200 array arguments exceed a kernel's argument limit."""

    def f(*terms):
        while len(terms) > 1:
            terms = [p + q for p, q in zip(terms[::2], terms[1::2], strict=False)] + list(
                terms[len(terms) // 2 * 2 :]
            )
        return terms[0]

    return compile(f)(*[put(k * _grid(3)) for k in range(200)])
