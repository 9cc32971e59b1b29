// Functions of real floating-point numbers. The notation is explained in ../functions.py.

T add_any_order_T(T a, T b)
{
    ANY_ORDER
    return a + b;
}

// a, in a form that seems to depend on b. GCC does not vectorise a loop in which the test of a value
// from outside is joined to another test.
T varying_with_T(T a, T b)
{
    return as_T(as_U(a) | as_U(fabs_T(b)) >> (BITS - 1));
}

// The remainder has the sign of the divisor, and r = fmod(a, b) that of the dividend.
T remainder_from_fmod_T(T a, T b, T r)
{
    return r == 0 ? copysign_T(0, b) : (r < 0) != (b < 0) ? r + b : r;
}

// Consistent with the remainder, which floor(a / b) is not.
T floor_divide_from_fmod_T(T a, T b, T r)
{
    b = varying_with_T(b, r);
    T q = (a - r) / b - ((r != 0) & ((r < 0) != (b < 0)) ? 1 : (T)0), whole = floor_T(q), plain = a / b;
    return b == 0 ? plain : q == 0 ? copysign_T(0, plain) : q - whole > (T)0.5 ? whole + 1 : whole;
}

// Equal infinities have no difference.
T logaddexp_T(T a, T b)
{
    return maximum_T(a, b) + log1p_T(exp_T(a == b ? 0 : -fabs_T(a - b)));
}

T inline_logaddexp_T(T a, T b)
{
    return maximum_T(a, b) + inline_log1p_T(inline_exp_T(a == b ? 0 : -fabs_T(a - b)));
}

T nextafter_T(T a, T b)
{
    U bits = as_I(a);
    T next = a == 0 ? copysign_T(as_T((U)1), b) : as_T((a < b) == (a > 0) ? bits + 1 : bits - 1);
    return (a != a) | (b != b) ? a + b : a == b ? b : next;
}

// A conversion for vectors that have none. Adding the shift leaves a half in the low bits.
long long_by_halves_T(T a)
{
    const double shift = 0x1.8p52, whole = trunc_T(a), high = trunc_T(a * 0x1p-32f);
    ulong low = as_ulong((whole - high * 0x1p32) + shift) - as_ulong(shift);
    return fabs_T(a) < 0x1p63f ? (as_ulong(high + shift) << 32) + low : LONG_MIN;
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
