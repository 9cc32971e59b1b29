// Inverse trigonometric and hyperbolic functions, in the manner of inline.c.

// n pi / 4 + large + small, for a whole n up to 4. The first part of pi / 4 multiplies exactly.
T plus_eighth_turns_T(T n, T large, T small)
{
    const T head = BITS == 64 ? (T)0x1.921fb54442d18p-1 : (T)0x1.921fbp-1;
    const T tail = BITS == 64 ? (T)0x1.1a62633145c07p-55 : (T)0x1.5110b4p-23;
    T sum = fused_T(n, head, large), lost = fused_T(n, head, -sum) + large;
    return sum + (fused_T(n, tail, small) + lost);
}

// p in arctan(t) = t + p t^3, where z = t^2 is up to 1 / 4.
T arctan_series_T(T z)
{
    if (BITS == 32)
        return quartic_T(z, -0.055816628f, 0.10422716f, -0.14227204f, 0.19998212f, -0.33333325f);
    T p = quartic_T(z, -0.009215792047089858, 0.025006503566489507, -0.03806653672057366,
                    0.04628024868570153, -0.05240099507994713);
    p = quartic_T(z, p, 0.05879578429582425, -0.06666435677235948, 0.07692294712540285,
                  -0.09090908620322523);
    return quartic_T(z, p, 0.11111111100917376, -0.14285714285599188, 0.19999999999999488,
                     -0.3333333333333333);
}

// The angle is measured from the nearest axis or diagonal, and has the tangent t.
T inline_arctan2_T(T y, T x)
{
    T across = fabs_T(x), up = fabs_T(y);
    T small = up > across ? across : up, large = up > across ? up : across;
    // Halving keeps the sum finite.
    T scale = large > 1 ? (T)0.5 : 1, low = small * scale, high = large * scale;
    T diagonal = low + low > high ? 1 : (T)0;
    T t = (diagonal != 0 ? low - high : small) / (diagonal != 0 ? low + high : large);
    // Two zeros, or two infinities.
    t = small == large ? 0 : t;
    diagonal = small == INFINITY ? (large == large ? 1 : large) : diagonal;

    T n = up > across ? 2 - diagonal : diagonal, side = copysign_T(1, x);
    t = (up > across ? -t : t) * side;
    T z = t * t;
    return copysign_T(plus_eighth_turns_T(side < 0 ? 4 - n : n, t, t * z * arctan_series_T(z)), y);
}

T inline_arctan_T(T x)
{
    T size = fabs_T(x), n = size > 2 ? 2 : size > (T)0.5 ? 1 : (T)0;
    T t = (size > 2 ? -1 : size - n) / (size > 2 ? size : fused_T(size, n, 1)), z = t * t;
    return copysign_T(plus_eighth_turns_T(n, t, t * z * arctan_series_T(z)), x);
}

// p in arcsin(s) = s + p s^3, where z = s^2 is up to 1 / 4.
T arcsin_series_T(T z)
{
    if (BITS == 32)
        return quartic_T(z, 0.038085025f, 0.026554542f, 0.04500138f, 0.07498855f, 0.16666673f);
    T p = quartic_T(z, 0.028757851367421566, -0.014851887071247204, 0.01740087944269402,
                    0.005457506718640358, 0.01032281435018578);
    p = quartic_T(z, p, 0.011479177415184906, 0.013971212973552933, 0.017352392720869973,
                  0.02237217294214989);
    return quartic_T(z, p, 0.030381944138531247, 0.04464285714635543, 0.07499999999998433,
                     0.16666666666666669);
}

// n pi / 4 + arcsin(x). Beyond 1 / 2, arcsin(x) is pi / 2 - 2 arcsin(sqrt((1 - x) / 2)).
T turned_arcsin_T(T n, T x)
{
    T size = fabs_T(x), two = copysign_T(2, x);
    T z = size > (T)0.5 ? (1 - size) * (T)0.5 : x * x, s = size > (T)0.5 ? -two * sqrt_T(z) : x;
    return plus_eighth_turns_T(size > (T)0.5 ? n + two : n, s, s * z * arcsin_series_T(z));
}

T inline_arcsin_T(T x)
{
    return copysign_T(turned_arcsin_T(0, x), x);
}

T inline_arccos_T(T x)
{
    return turned_arcsin_T(2, -x);
}

// log1p(t), or log(2 x) if x is so large that t may have overflowed.
T log1p_unless_huge_T(T t, T x)
{
    return inline_log1p_T(x > (T)0x1p60 ? x : t) + (x > (T)0x1p60 ? (T)0.69314718055994531 : 0);
}

T inline_arcsinh_T(T x)
{
    T size = fabs_T(x), t = size + x * x / (1 + sqrt_T(fused_T(x, x, 1)));
    return copysign_T(log1p_unless_huge_T(t, size), x);
}

T inline_arccosh_T(T x)
{
    T above = x < 1 ? NAN : x - 1;
    return log1p_unless_huge_T(above + sqrt_T(fused_T(above, above, 2 * above)), x);
}

T inline_arctanh_T(T x)
{
    T size = fabs_T(x);
    return copysign_T((T)0.5 * inline_log1p_T(2 * size / (1 - size)), x);
}
