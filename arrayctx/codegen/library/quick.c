// Quick ways without a branch, which suit nearly all arguments and give NaN for the rest. Each takes
// numbers, or OpenCL's vectors. The notation is explained in ../functions.py.

// The nearest integer, if that is below a quarter of the first number without a fraction bit.
T nearest_T(T a)
{
    const R shift = BITS == 64 ? (R)0x1.8p52 : (R)0x1.8p23;
    return (a + shift) - shift;
}

T quarter_turns_T(T a)
{
    return nearest_T(a * (R)0.63661977236758134);
}

// What is left of an angle after its quarter turns. It is NaN if that would lose digits: for too
// many turns, or too near a whole number of them. All but the last part of pi / 2 multiply exactly.
T reduced_angle_T(T a)
{
    T k = quarter_turns_T(a), r;
    if (BITS == 64)
        r = fused_T(k, (R)-0x1.0b4611a626331p-34, fused_T(k, (R)-0x1.921fb544p0, a));
    else
        r = fused_T(k, (R)0x1.de973ep-31, fused_T(k, (R)0x1.2aep-18, fused_T(k, (R)-0x1.922p0, a)));
    const R most = BITS == 64 ? 0x1p40f : 0x1p24f, least = BITS == 64 ? 0x1p-62f : 0x1p-56f;
    return (k * k < most) & (r * r >= k * k * least) ? r : (T)(NAN);
}

// The sine of r plus k quarter turns, for |r| up to pi / 4. The polynomials are Chebyshev fits.
T turned_sine_T(T r, T k)
{
    T z = r * r, z2 = z * z, s, c;
    if (BITS == 64) {
        s = fused_T(z, (R)1.5917848665121937e-10, (R)-2.505112794596564e-08);
        s = fused_T(s, z2, fused_T(z, (R)2.755731608382574e-06, (R)-0.00019841269836722437));
        s = fused_T(s, z2, fused_T(z, (R)0.008333333333330925, (R)-0.16666666666666666));
        c = fused_T(z, (R)-1.1382456865840481e-11, (R)2.0876143829213935e-09);
        c = fused_T(c, z2, fused_T(z, (R)-2.755731726001471e-07, (R)2.480158729874308e-05));
        c = fused_T(c, z2, fused_T(z, (R)-0.0013888888888887382, (R)0.041666666666666664));
    } else {
        s = fused_T(z2, (R)-0.00019587387, fused_T(z, (R)0.008332746, (R)-0.16666664));
        c = fused_T(z2, (R)2.4547437e-05, fused_T(z, (R)-0.00138883, (R)0.041666664));
    }
    s = z == 0 ? r : fused_T(r * z, s, r);
    c = 1 + fused_T(z2, c, z * (R)-0.5);
    // The quadrant is k modulo 4, less 1.5.
    T quadrant = (k - (R)1.5) - 4 * nearest_T((k - (R)1.5) * (R)0.25);
    T value = nearest_T(k * (R)0.5) * 2 == k ? s : c;
    return quadrant < 0 ? value : -value;
}

T quick_sin_T(T a)
{
    T value = turned_sine_T(reduced_angle_T(a), quarter_turns_T(a));
    return a == 0 ? a : value;
}

T quick_cos_T(T a)
{
    return turned_sine_T(reduced_angle_T(a), quarter_turns_T(a) + 1);
}

T quick_tan_T(T a)
{
    T r = reduced_angle_T(a), k = quarter_turns_T(a);
    T value = turned_sine_T(r, k) / turned_sine_T(r, k + 1);
    return a == 0 ? a : value;
}

// With a quotient that is at most one too large, the fused remainder is exact.
T quick_fmod_T(T a, T b)
{
    T top = a < 0 ? -a : a, bottom = b < 0 ? -b : b, quotient = top / bottom;
    T r = fma(-nearest_T(quotient), bottom, top);
    r = r < 0 ? r + bottom : r;
    T value = a == 0 ? a : a < 0 ? -r : r;
    return (quotient < (R)(BITS == 64 ? 0x1p50f : 0x1p21f)) & (r == r) ? value : (T)(NAN);
}
