// The functions that OpenCL C spells in its own way; c.c has their twins. The notation is explained
// in ../functions.py.

// Fused where the hardware can, but never reordered.
T fused_T(T a, T b, T c)
{
    FUSED
    return a * b + c;
}

T multiply_add_T(T a, T b, T c)
{
    ANY_ORDER
    return a * b + c;
}

T vector_multiply_add_T(T a, R b, T c)
{
    return multiply_add_T(a, b, c);
}

// The library is called only if a lane needs it, and only for that lane's result, so no result
// depends on its neighbours.
T vector_sin_T(T a)
{
    T value = quick_sin_T(a);
    return any(value != value) ? (value != value ? sin(a) : value) : value;
}

T vector_cos_T(T a)
{
    T value = quick_cos_T(a);
    return any(value != value) ? (value != value ? cos(a) : value) : value;
}

T vector_tan_T(T a)
{
    T value = quick_tan_T(a);
    return any(value != value) ? (value != value ? tan(a) : value) : value;
}

T vector_fmod_T(T a, T b)
{
    T value = quick_fmod_T(a, b);
    if (!any(value != value))
        return value;
    union { T whole; R lanes[sizeof(T) / sizeof(R)]; } left = {a}, right = {b};
    for (int k = 0; k < sizeof(T) / sizeof(R); k++)
        left.lanes[k] = fmod_R(left.lanes[k], right.lanes[k]);
    return left.whole;
}
