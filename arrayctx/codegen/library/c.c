// The functions that plain C spells in its own way; opencl.c has their twins. The notation is
// explained in ../functions.py.

// Fused where the hardware can, but never reordered.
T fused_T(T a, T b, T c)
{
    return HAS_FMA ? builtin_fma(a, b, c) : a * b + c;
}

T multiply_add_T(T a, T b, T c)
{
#ifdef __clang__
    ANY_ORDER
    return a * b + c;
#else
    return fused_T(a, b, c);
#endif
}

// GCC can fuse operations on vectors only in all of a function, which would change pointwise ones.
// Inline assembly would do, but then it keeps the sums in memory.
T vector_multiply_add_T(T a, R b, T c)
{
    ANY_ORDER
    T factor = SPLAT(T, b);
#if defined(__clang__) || !defined(__FMA__) || BYTES < 16
    return a * factor + c;
#elif BYTES == 16 && BITS == 32
    return __builtin_ia32_vfmaddps(a, factor, c);
#elif BYTES == 16
    return __builtin_ia32_vfmaddpd(a, factor, c);
#elif BYTES == 32 && BITS == 32
    return __builtin_ia32_vfmaddps256(a, factor, c);
#elif BYTES == 32
    return __builtin_ia32_vfmaddpd256(a, factor, c);
#elif BITS == 32 // All lanes, and the usual rounding.
    return __builtin_ia32_vfmaddps512_mask(a, factor, c, -1, 4);
#else
    return __builtin_ia32_vfmaddpd512_mask(a, factor, c, -1, 4);
#endif
}

// The library is called only for the lanes that need it, so no result depends on its neighbours.
T vector_sin_T(T a)
{
    RETURN_LANES(T, R, I, a, a, quick_sin_R(x), sin_R(x));
}

T vector_cos_T(T a)
{
    RETURN_LANES(T, R, I, a, a, quick_cos_R(x), cos_R(x));
}

T vector_tan_T(T a)
{
    RETURN_LANES(T, R, I, a, a, quick_tan_R(x), tan_R(x));
}

T vector_fmod_T(T a, T b)
{
    RETURN_LANES(T, R, I, a, b, quick_fmod_R(x, y), fmod_R(x, y));
}
