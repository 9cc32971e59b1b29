// Functions of signed integers. The notation is explained in ../functions.py.

// Dividing the least integer by -1 traps, as dividing by zero does.
T floor_divide_T(T a, T b)
{
    if (b == 0 || b == -1)
        return b ? -(U)a : 0;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

T remainder_T(T a, T b)
{
    T r = fmod_T(a, b);
    return r != 0 && (r < 0) != (b < 0) ? r + b : r;
}

// For a positive divisor. Inverting the bits of a negative number makes C's division round down.
T floor_divide_by_positive_T(T a, T b)
{
    T sign = a < 0 ? -1 : 0, size = a ^ sign, quotient = size / b;
    return quotient ^ sign;
}

T remainder_by_positive_T(T a, T b)
{
    return (U)a - (U)floor_divide_by_positive_T(a, b) * (U)b;
}

// A conversion for vectors that have none. Each half becomes the low bits of a number, and only the
// last sum rounds.
double double_by_halves_T(T a)
{
    double high = as_double((((U)a >> 32) ^ 0x80000000ul) | 0x4530000000000000ul);
    return (high - 0x1.00000801p84) + as_double(((U)a & 0xfffffffful) | 0x4330000000000000ul);
}

// The rest is index arithmetic.

T clamp_index_T(T i, T low, T high)
{
    return i < low ? low : i > high ? high : i;
}

// i % n, for i in range(2 * n).
T wrap_index_T(T i, T n)
{
    return i < n ? i : i - n;
}

// A negative index counts from the end. No index leads outside range(n).
T safe_index_T(T i, T n)
{
    U from_start = i < 0 ? i + n : i;
    return from_start < (U)n ? from_start : 0;
}

// The same with a branch, which is quicker in a loop that is not vectorised.
T usual_index_T(T i, T n)
{
    if (USUALLY((U)i < (U)n))
        return i;
    STAY_SCALAR;
    return safe_index_T(i, n);
}

T minimum_if_outside_T(T least, T i, T n)
{
    if (USUALLY((U)i < (U)n))
        return least;
    STAY_SCALAR;
    return minimum_T(least, i);
}

T maximum_if_outside_T(T greatest, T i, T n)
{
    if (USUALLY((U)i < (U)n))
        return greatest;
    STAY_SCALAR;
    return maximum_T(greatest, i);
}
