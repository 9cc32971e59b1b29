// Functions of real floating-point numbers. The notation is explained in ../functions.py.

T add_any_order_T(T a, T b)
{
    ANY_ORDER
    return a + b;
}

T multiply_add_T(T a, T b, T c)
{
    ANY_ORDER
    return a * b + c;
}

// The remainder has the sign of the divisor.
T remainder_T(T a, T b)
{
    T r = fmod_T(a, b);
    if (r == 0)
        return copysign_T(0, b);
    return (r < 0) != (b < 0) ? r + b : r;
}

// Consistent with the remainder, which floor(a / b) is not.
T floor_divide_T(T a, T b)
{
    if (b == 0)
        return a / b;
    T r = fmod_T(a, b);
    T q = (a - r) / b - (r != 0 && (r < 0) != (b < 0));
    if (q == 0)
        return copysign_T(0, a / b);
    T whole = floor_T(q);
    return q - whole > (T)0.5 ? whole + 1 : whole;
}

// Fused where the hardware can, but never reordered.
T fused_T(T a, T b, T c)
{
    FUSED
    return a * b + c;
}

// exp(x) = 2^k exp(r) with |r| <= log(2) / 2, to within one ulp. It has no branch, table or call,
// so it vectorises in place, at twice the speed of the library's vector function.
T inline_exp_T(T x)
{
    const T limit = BITS == 64 ? 746 : 105;
    x = x > limit ? limit : x;
    x = x < -limit ? -limit : x;
    // Adding the shift rounds to k, and leaves k plus twice the exponent's bias in the low bits.
    const T shift = BITS == 64 ? (T)0x1.8p52 + 2 * 1023 : (T)0x1.8p23 + 2 * 127;
    T rounded = fused_T(x, (T)1.44269504088896341, shift), k = rounded - shift;
    T r = fused_T(k, BITS == 64 ? (T)-0x1.62e42fee00000p-1 : (T)-0x1.62e4p-1, x);
    r = fused_T(k, BITS == 64 ? (T)-0x1.a39ef35793c76p-33 : (T)-0x1.7f7d1cp-20, r);
    // The Taylor series, economised with Chebyshev polynomials.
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
    p = fused_T(p, r2, r);
    // 2^k is applied in two halves, so that overflow and subnormal results round properly.
    const U digits = BITS == 64 ? 52 : 23, both = as_U(rounded), first = both >> 1;
    T scale = as_T(first << digits);
    return fused_T(p, scale, scale) * as_T((both - first) << digits);
}

// Integers that are ordered as the numbers are, with NaN at the winning end. The compiler
// vectorises a search for the greatest integer, but not one that must notice NaN.
I rank_for_maximum_T(T a)
{
    I bits = as_I(a), greatest = (U)-1 >> 1;
    return a != a ? greatest : bits < 0 ? bits ^ greatest : bits;
}

I rank_for_minimum_T(T a)
{
    return a != a ? ~((U)-1 >> 1) : rank_for_maximum_T(a);
}

T from_rank_T(I rank)
{
    return as_T(rank < 0 ? rank ^ (I)((U)-1 >> 1) : rank);
}

// These three are for vectors. When one lane is large, PoCL 3.0 gets those below 2^-7 wrong in
// single precision. So small lanes take two terms of the series, which is exact enough there.

T vector_sin_T(T a)
{
    T square = a * a;
    return square < (T)(BITS == 64 ? 0x1p-30f : 0x1p-12f) ? a * (1 - square * (1 / (R)6)) : sin(a);
}

T vector_cos_T(T a)
{
    T square = a * a;
    return square < (T)(BITS == 64 ? 0x1p-30f : 0x1p-12f) ? 1 - square / 2 : cos(a);
}

T vector_tan_T(T a)
{
    T square = a * a;
    return square < (T)(BITS == 64 ? 0x1p-30f : 0x1p-12f) ? a * (1 + square * (1 / (R)3)) : tan(a);
}
