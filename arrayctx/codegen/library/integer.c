// Functions of any integer type. The notation is explained in ../functions.py.

// The caller has refused negative exponents.
T power_T(T a, T b)
{
    U result = 1;
    for (U base = a, bits = b; bits; bits >>= 1, base *= base)
        if (bits & 1)
            result *= base;
    return result;
}
