// Exponentials, logarithms, powers and roots with no branch, table or call, so that a loop around
// them vectorises as it stands. They are up to six times as fast as PoCL's vector functions. The
// polynomials are Chebyshev fits, and the notation is explained in ../functions.py.

// With a polynomial in x as its first coefficient, it adds four more terms to that.
T quartic_T(T x, T c4, T c3, T c2, T c1, T c0)
{
    T square = x * x;
    return fused_T(fused_T(c4, square, fused_T(c3, x, c2)), square, fused_T(c1, x, c0));
}

// x with the first half of its digits, so that its square is exact.
T upper_half_T(T x)
{
    return as_T(as_U(x) & (U)-1 << (BITS == 64 ? 27 : 12));
}

// The nearest integer k to x / log(2), plus a shift that leaves k and twice the exponent's bias in
// the low bits.
T shifted_exponent_T(T x)
{
    const T shift = BITS == 64 ? (T)0x1.8p52 + 2 * 1023 : (T)0x1.8p23 + 2 * 127;
    return fused_T(x, (T)1.44269504088896341, shift);
}

// log(2) in two parts, of which the first can be multiplied by any exponent exactly.
T log_of_two_T(int part)
{
    return part == 0 ? (BITS == 64 ? (T)0x1.62e42fee00000p-1 : (T)0x1.62e4p-1)
                     : (BITS == 64 ? (T)0x1.a39ef35793c76p-33 : (T)0x1.7f7d1cp-20);
}

// expm1(r), for |r| up to log(2) / 2.
T exp_series_T(T r)
{
    T r2 = r * r, p;
    if (BITS == 64) {
        p = fused_T(r, (T)2.5105215165649368e-08, (T)2.7620086491464514e-07);
        p = fused_T(p, r2, fused_T(r, (T)2.75572554044176e-06, (T)2.4801521299750923e-05));
        p = fused_T(p, r2, fused_T(r, (T)0.00019841269874817515, (T)0.001388888891721154));
        p = fused_T(p, r2, fused_T(r, (T)0.008333333333326136, (T)0.04166666666662413));
        p = fused_T(p, r2, fused_T(r, (T)0.1666666666666667, (T)0.5000000000000001));
    } else {
        p = fused_T(r2, (T)0.001393365, fused_T(r, (T)0.00836318, (T)0.041666465));
        p = fused_T(p, r2, fused_T(r, (T)0.16666577, (T)0.5));
    }
    return fused_T(p, r2, r);
}

// p in exp(x + tail) = 2^k (1 + p).
T exp_fraction_T(T x, T tail)
{
    T k = shifted_exponent_T(x) - shifted_exponent_T(0);
    T r = fused_T(k, -log_of_two_T(0), x) + tail;
    return exp_series_T(fused_T(k, -log_of_two_T(1), r));
}

// 2^k (1 + p), for a k that is shifted as above. The power is applied in two halves, so that
// overflow and subnormal results round properly.
T scaled_up_T(T p, T shifted)
{
    const U digits = BITS == 64 ? 52 : 23, both = as_U(shifted), first = both >> 1;
    T scale = as_T(first << digits);
    return fused_T(p, scale, scale) * as_T((both - first) << digits);
}

// NaN stays NaN.
T within_T(T x, T low, T high)
{
    x = x > high ? high : x;
    return x < low ? low : x;
}

// exp(x + tail), for a tail that is small beside 1.
T exp_of_sum_T(T x, T tail)
{
    const T limit = BITS == 64 ? 746 : 105;
    x = within_T(x, -limit, limit);
    return scaled_up_T(exp_fraction_T(x, tail), shifted_exponent_T(x));
}

T inline_exp_T(T x)
{
    return exp_of_sum_T(x, -(T)0);
}

T inline_exp2_T(T x)
{
    const T limit = BITS == 64 ? 1080 : 152, shift = shifted_exponent_T(0);
    x = within_T(x, -limit, limit);
    T shifted = x + shift, fraction = x - (shifted - shift);
    return scaled_up_T(exp_series_T(fraction * (T)0.69314718055994531), shifted);
}

// expm1(x) / 4, which is finite for as long as sinh(x) is.
T quarter_expm1_T(T x)
{
    x = within_T(x, -40, BITS == 64 ? (T)710.6 : (T)89.6);
    const U digits = BITS == 64 ? 52 : 23, bias = BITS == 64 ? 1023 : 127;
    T scale = as_T((as_U(shifted_exponent_T(x)) - bias - 2) << digits);
    return fused_T(exp_fraction_T(x, -(T)0), scale, scale - (T)0.25);
}

// For a function that is its argument near zero. That keeps subnormals and the sign of zero.
T unless_tiny_T(T x, T value)
{
    return fabs_T(x) < (T)0x1p-60 ? x : value;
}

T inline_expm1_T(T x)
{
    return unless_tiny_T(x, 4 * quarter_expm1_T(x));
}

T inline_sinh_T(T x)
{
    T q = quarter_expm1_T(fabs_T(x));
    return unless_tiny_T(x, copysign_T(2 * q + (T)0.5 * (q / (q + (T)0.25)), x));
}

T inline_cosh_T(T x)
{
    // Written as 1 and a term that is not negative, so that it is never below 1.
    T q = quarter_expm1_T(fabs_T(x));
    return fused_T(q, 2 * (q / (q + (T)0.25)), 1);
}

T inline_tanh_T(T x)
{
    T q = quarter_expm1_T(within_T(2 * fabs_T(x), 0, 50));
    return unless_tiny_T(x, copysign_T(q / (q + (T)0.5), x));
}

// The bits of a positive x, moved so that those of the exponent change at sqrt(2). A subnormal is
// scaled up first.
U recentred_T(T x)
{
    T normal = x < (BITS == 64 ? (T)0x1p-1022 : (T)0x1p-126) ? x * (T)0x1p60 : x;
    return as_U(normal) + (as_U((T)1) - as_U((T)0.70710678118654752));
}

// k in x = 2^k (1 + f), where 1 + f is within a factor of sqrt(2) of 1.
T log_exponent_T(T x)
{
    // AVX2 converts no 64-bit integers, so this one becomes the low bits of a number.
    const T shift = BITS == 64 ? (T)0x1p52 : (T)0x1p23, zero = shift + (BITS == 64 ? 1023 : 127);
    T shifted = as_T(recentred_T(x) >> (BITS == 64 ? 52 : 23) | as_U(shift));
    return shifted - (x < (BITS == 64 ? (T)0x1p-1022 : (T)0x1p-126) ? zero + 60 : zero);
}

// f in the same.
T log_fraction_T(T x)
{
    const U digits = ((U)1 << (BITS == 64 ? 52 : 23)) - 1;
    return as_T((recentred_T(x) & digits) + as_U((T)0.70710678118654752)) - 1;
}

// p in log(1 + f) = 2 s + 2 s^3 / 3 + p s^5, where s = f / (2 + f) and z = s^2.
T log_series_T(T z)
{
    if (BITS == 32)
        return fused_T(fused_T(z, (T)0.23049003, (T)0.28562218), z, (T)0.40000015);
    T z2 = z * z, p = fused_T(z, (T)0.13285868837545703, (T)0.15385577463308145);
    p = fused_T(z2, (T)0.12914712183935498, p);
    p = fused_T(p, z2, fused_T(z, (T)0.18181808210921882, (T)0.22222222271326808));
    return fused_T(p, z2, fused_T(z, (T)0.2857142857133801, (T)0.4000000000000003));
}

// The value, if x is positive and finite, and otherwise log(x).
T log_or_special_T(T x, T value)
{
    T special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    return (x > 0) & (x < INFINITY) ? value : special;
}

// log(1 + f) - f + tail. 2 s is f - s f, which leaves the greatest term free of rounding.
T log_rest_T(T f, T tail)
{
    T s = f / (2 + f), z = s * s;
    return fused_T(s, fused_T(z, fused_T(z, log_series_T(z), (T)2 / 3), -f), tail);
}

// log(x) + tail, for a tail that is small beside the result.
T log_plus_T(T x, T tail)
{
    T k = log_exponent_T(x), f = log_fraction_T(x);
    T rest = log_rest_T(f, fused_T(k, log_of_two_T(1), tail));
    return log_or_special_T(x, fused_T(k, log_of_two_T(0), f + rest));
}

T inline_log_T(T x)
{
    return log_plus_T(x, -(T)0);
}

T inline_log1p_T(T x)
{
    T sum = 1 + x;
    return unless_tiny_T(x, log_plus_T(sum, (x - (sum - 1)) / sum));
}

// The logarithm to another base, given those of 2 and of e, each in two parts.
T log_to_base_T(T x, T of_two, T of_two_tail, T of_e, T of_e_tail)
{
    T k = log_exponent_T(x), f = log_fraction_T(x);
    T rest = fused_T(log_rest_T(f, -(T)0), of_e, fused_T(f, of_e_tail, k * of_two_tail));
    return log_or_special_T(x, fused_T(k, of_two, fused_T(f, of_e, rest)));
}

T inline_log2_T(T x)
{
    const T tail = BITS == 64 ? (T)0x1.777d0ffda0d24p-56 : (T)0x1.4ae0cp-26;
    return log_to_base_T(x, 1, 0, (T)0x1.71547652b82fep0, tail);
}

T inline_log10_T(T x)
{
    const T of_e = (T)0x1.bcb7b1526e50ep-2;
    if (BITS == 32)
        return log_to_base_T(x, 0x1.344p-2f, 0x1.3509f8p-18f, of_e, -0x1.5b235ep-27f);
    return log_to_base_T(x, 0x1.34413509f8p-2, -0x1.80433b83b532ap-44, of_e, 0x1.95355baaafad3p-57);
}

// exp(y log |x|). That magnifies the error of the logarithm by up to 700, so each value on the way
// has a tail with what its rounding lost.
T inline_power_T(T x, T y)
{
    x = varying_with_T(x, y), y = varying_with_T(y, x);
    T size = fabs_T(x), k = log_exponent_T(size), f = log_fraction_T(size);
    T inverse = 1 / (2 + f), s = f * inverse;
    T s_tail = builtin_fma(-s, f, f - 2 * s) * inverse;
    T z = s * s, cube = z * s;
    T cube_tail = builtin_fma(builtin_fma(s, s, -z), s, builtin_fma(z, s, -cube));
    // The tail of 2 / 3 joins the series.
    const T factor = (T)2 / 3, factor_tail = BITS == 64 ? (T)3.700743415417188e-17 : (T)-1.9868215e-08;
    T third = builtin_fma(cube, factor, (T)0), tail = builtin_fma(cube, factor, -third);
    tail = fused_T(cube, fused_T(z, log_series_T(z), factor_tail), fused_T(cube_tail, factor, tail));
    tail = fused_T(s_tail, fused_T(z, 2, 2), fused_T(k, log_of_two_T(1), tail));

    T whole = k * log_of_two_T(0), first = whole + 2 * s, second = first + third;
    tail += ((whole - first) + 2 * s) + ((first - second) + third);
    T logarithm = second + tail, logarithm_tail = (second - logarithm) + tail;
    logarithm = log_or_special_T(size, logarithm);
    T product = builtin_fma(y, logarithm, (T)0);
    T product_tail = fused_T(y, logarithm_tail, builtin_fma(y, logarithm, -product));
    T result = exp_of_sum_T(product, fabs_T(product) < 1000 ? product_tail : 0);

    T halved = y / 2;
    int is_whole = rint_T(y) == y, is_odd = is_whole & (rint_T(halved) != halved);
    result = (y == 0) | (x == 1) | ((x == -1) & (y == y)) ? 1 : result;
    result = is_odd ? copysign_T(result, x) : result;
    return (x < 0) & (x > -INFINITY) & !is_whole ? NAN : result;
}

// With x = 2^(3 q + r) (1 + f), a polynomial in f starts off one step of Halley's method.
T inline_cbrt_T(T x)
{
    T size = fabs_T(x), k = log_exponent_T(size), f = log_fraction_T(size), root;
    T shifted = fused_T(k, (T)1 / 3, shifted_exponent_T(0));
    T r = fused_T(shifted - shifted_exponent_T(0), -3, k);
    if (BITS == 64) {
        root = quartic_T(f, -0.012215089f, 0.021361507f, -0.02441543f, 0.03006076f, -0.041092493f);
        root = quartic_T(f, root, 0.061730176f, -0.111112274f, 0.33333334f, 1.0f);
    } else {
        root = quartic_T(f, -0.036000192f, 0.06534528f, -0.1117297f, 0.33324322f, 1.0000069f);
    }
    root = upper_half_T(root * (r == 0 ? 1 : r > 0 ? (T)1.2599210498948732 : (T)0.7937005259840998));
    T cube = (1 + f) * (r == 0 ? 1 : r > 0 ? 2 : (T)0.5), excess = fused_T(root * root, root, -cube);
    root -= root * excess / fused_T(excess, 2, 3 * cube);
    const U bias = BITS == 64 ? 1023 : 127, digits = BITS == 64 ? 52 : 23;
    root *= as_T((as_U(shifted) - bias) << digits);
    return (size > 0) & (size < INFINITY) ? copysign_T(root, x) : x;
}

// Scaling by a power of two keeps the squares in range.
T inline_hypot_T(T x, T y)
{
    const T up = BITS == 64 ? (T)0x1p700 : (T)0x1p90, far = BITS == 64 ? (T)0x1p300 : (T)0x1p50;
    T a = fabs_T(x), b = fabs_T(y), small = a > b ? b : a, large = a > b ? a : b;
    T scale = large > far ? 1 / up : large < 1 / far ? up : 1;
    T undo = large > far ? up : large < 1 / far ? 1 / up : 1;
    small *= scale;
    large *= scale;
    // Only the excess over the longer side carries the rounding of the root.
    T square = small * small, excess = square / (large + sqrt_T(fused_T(large, large, square)));
    T length = (small == 0 ? large : large + excess) * undo;
    return (a == INFINITY) | (b == INFINITY) ? INFINITY : length;
}
