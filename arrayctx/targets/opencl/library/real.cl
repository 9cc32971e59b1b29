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
