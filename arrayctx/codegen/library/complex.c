// Functions of complex numbers, which have the parts x and y and no operators. The notation is explained in
// ../functions.py. Infinities, NaN and signed zeros follow annex G of the C standard.

T complex_T(R x, R y)
{
    T number;
    number.x = x;
    number.y = y;
    return number;
}

T times_real_T(T a, R b)
{
    return complex_T(a.x * b, a.y * b);
}

T over_real_T(T a, R b)
{
    return complex_T(a.x / b, a.y / b);
}

T times_i_T(T a)
{
    return complex_T(-a.y, a.x);
}

T over_i_T(T a)
{
    return complex_T(a.y, -a.x);
}

T multiply_T(T a, T b)
{
    return complex_T(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// Smith's method, which does not overflow on the way.
T divide_T(T a, T b)
{
    if (b.x == 0 && b.y == 0)
        return over_real_T(a, 0);
    if (fabs_R(b.x) >= fabs_R(b.y)) {
        R ratio = b.y / b.x;
        return times_real_T(complex_T(a.x + a.y * ratio, a.y - a.x * ratio), 1 / (b.x + b.y * ratio));
    }
    R ratio = b.x / b.y;
    return times_real_T(complex_T(a.x * ratio + a.y, a.y * ratio - a.x), 1 / (b.y + b.x * ratio));
}

T reciprocal_T(T a)
{
    if (fabs_R(a.x) >= fabs_R(a.y)) {
        R ratio = a.y / a.x, size = a.x + a.y * ratio;
        return complex_T(1 / size, -ratio / size);
    }
    R ratio = a.x / a.y, size = a.x * ratio + a.y;
    return complex_T(ratio / size, -1 / size);
}

T sign_T(T a)
{
    if (isinf_R(a.x) && isinf_R(a.y))
        return complex_T(NAN, NAN);
    R size = absolute_T(a);
    if (isinf_R(size))
        return isinf_R(a.x) ? complex_T(sign_R(a.x), 0) : complex_T(0, sign_R(a.y));
    return size == 0 ? complex_T(0, 0) : over_real_T(a, size);
}

T sqrt_T(T a)
{
    if (isinf_R(a.y))
        return complex_T(INFINITY, a.y);
    if (a.x == 0 && a.y == 0)
        return complex_T(0, a.y);
    // Scaling by a power of four is exact, and keeps the modulus in range.
    R scale = fmax_R(fabs_R(a.x), fabs_R(a.y)) > 1 ? (R)0.5 : (R)0x1p20;
    T s = times_real_T(a, scale * scale);
    R large = isinf_R(a.x) ? INFINITY : sqrt_R((fabs_R(s.x) + absolute_T(s)) / 2) / scale;
    R small = fabs_R(a.y) / (2 * large);
    return a.x >= 0 ? complex_T(large, copysign_R(small, a.y)) : complex_T(small, copysign_R(large, a.y));
}

// scale * exp(x) * factor, which may be finite although exp(x) is not, nor even exp(x / 2).
T scaled_exp_T(R scale, R x, T factor)
{
    if (x < (BITS == 64 ? 700 : 80)) {
        R size = scale * exp_R(x);
        return complex_T(size * factor.x, size * factor.y);
    }
    R root = exp_R(x / 4), last = scale * root;
    return complex_T(factor.x * root * root * root * last, factor.y * root * root * root * last);
}

T exp_T(T a)
{
    if (a.y == 0)
        return complex_T(exp_R(a.x), a.y);
    if (isinf_R(a.x) && !isfinite_R(a.y))
        return a.x < 0 ? complex_T(0, 0) : complex_T(a.x, NAN);
    return scaled_exp_T(1, a.x, complex_T(cos_R(a.y), sin_R(a.y)));
}

T exp2_T(T a)
{
    return exp_T(times_real_T(a, (R)0.693147180559945309));
}

T expm1_T(T a)
{
    R half_sine = sin_R(a.y / 2);
    return complex_T(expm1_R(a.x) * cos_R(a.y) - 2 * half_sine * half_sine, exp_R(a.x) * sin_R(a.y));
}

T log_T(T a)
{
    R size = absolute_T(a), angle = arctan2_R(a.y, a.x);
    if (size > (R)0.7 && size < (R)1.5) {
        R large = fmax_R(fabs_R(a.x), fabs_R(a.y)), small = fmin_R(fabs_R(a.x), fabs_R(a.y));
        return complex_T(log1p_R((large - 1) * (large + 1) + small * small) / 2, angle);
    }
    // The modulus may have overflowed, or lost digits as a subnormal number.
    if (isinf_R(size) || size < (R)0x1p-120) {
        R scale = size > 1 ? (R)0.5 : (R)0x1p60;
        return complex_T(log_R(hypot_R(a.x * scale, a.y * scale)) - log_R(scale), angle);
    }
    return complex_T(log_R(size), angle);
}

T log2_T(T a)
{
    return times_real_T(log_T(a), (R)1.44269504088896341);
}

T log10_T(T a)
{
    return times_real_T(log_T(a), (R)0.434294481903251828);
}

T log1p_T(T a)
{
    return complex_T(log_R(hypot_R(a.x + 1, a.y)), arctan2_R(a.y, a.x + 1));
}

// Of an infinite number, its direction. Of any other, itself with zero for NaN.
T direction_T(T a)
{
    if (isinf_T(a))
        return complex_T(copysign_R(isinf_R(a.x), a.x), copysign_R(isinf_R(a.y), a.y));
    return complex_T(a.x == a.x ? a.x : 0, a.y == a.y ? a.y : 0);
}

// C's product, in which an infinite factor prevails over NaN. NumPy's own does not do that.
T c_product_T(T a, T b)
{
    T product = multiply_T(a, b);
    if (isnan_R(product.x) && isnan_R(product.y) && (isinf_T(a) || isinf_T(b)))
        return times_real_T(multiply_T(direction_T(a), direction_T(b)), INFINITY);
    return product;
}

T power_T(T a, T b)
{
    if (b.x == 0 && b.y == 0)
        return complex_T(1, 0);
    if (a.x == 0 && a.y == 0)
        return b.x > 0 ? complex_T(0, 0) : complex_T(NAN, NAN);
    if (b.y != 0 || b.x != trunc_R(b.x) || fabs_R(b.x) >= 100)
        return exp_T(c_product_T(b, log_T(a)));
    if (b.x >= 1 && b.x <= 3)
        return b.x == 1 ? a : multiply_T(a, b.x == 2 ? a : multiply_T(a, a));
    T result = complex_T(1, 0);
    for (int bits = fabs_R(b.x); bits; bits >>= 1, a = multiply_T(a, a))
        if (bits & 1)
            result = multiply_T(result, a);
    return b.x < 0 ? divide_T(complex_T(1, 0), result) : result;
}

T sinh_T(T a)
{
    if (a.y == 0)
        return complex_T(sinh_R(a.x), a.y);
    if (!isfinite_R(a.y))
        return complex_T(a.x == 0 || isinf_R(a.x) ? fabs_R(a.x) : NAN, NAN);
    if (fabs_R(a.x) > 40)
        return scaled_exp_T((R)0.5, fabs_R(a.x), complex_T(sign_R(a.x) * cos_R(a.y), sin_R(a.y)));
    return complex_T(sinh_R(a.x) * cos_R(a.y), cosh_R(a.x) * sin_R(a.y));
}

T cosh_T(T a)
{
    if (a.y == 0)
        return complex_T(cosh_R(a.x), copysign_R(0, a.x) * a.y);
    if (!isfinite_R(a.y))
        return complex_T(isinf_R(a.x) ? INFINITY : NAN, a.x == 0 ? 0 : NAN);
    if (fabs_R(a.x) > 40)
        return scaled_exp_T((R)0.5, fabs_R(a.x), complex_T(cos_R(a.y), sign_R(a.x) * sin_R(a.y)));
    return complex_T(cosh_R(a.x) * cos_R(a.y), sinh_R(a.x) * sin_R(a.y));
}

T tanh_T(T a)
{
    if (a.y == 0)
        return complex_T(tanh_R(a.x), a.y);
    if (!isfinite_R(a.y))
        return isinf_R(a.x) ? complex_T(sign_R(a.x), 0) : complex_T(a.x == 0 ? a.x : NAN, NAN);
    R s = sin_R(a.y), c = cos_R(a.y);
    if (fabs_R(a.x) > 20)
        return complex_T(sign_R(a.x), 4 * s * c * exp_R(-2 * fabs_R(a.x)));
    R h = sinh_R(a.x);
    return over_real_T(complex_T(h * cosh_R(a.x), s * c), h * h + c * c);
}

T sin_T(T a)
{
    if (isinf_R(a.y) && !isfinite_R(a.x))
        return complex_T(NAN, INFINITY);
    return over_i_T(sinh_T(times_i_T(a)));
}

T cos_T(T a)
{
    return cosh_T(times_i_T(a));
}

T tan_T(T a)
{
    return over_i_T(tanh_T(times_i_T(a)));
}

// The inverse functions follow Kahan, "Branch cuts for complex elementary functions".

char is_huge_T(T a)
{
    return fabs_R(a.x) > (R)1e9 || fabs_R(a.y) > (R)1e9;
}

T arcsin_T(T a)
{
    if (is_huge_T(a))
        return complex_T(a.x == 0 ? a.x : arctan2_R(a.x, fabs_R(a.y)),
                   copysign_R(log_T(a).x + (R)0.693147180559945309, a.y));
    T m = sqrt_T(complex_T(1 - a.x, -a.y)), p = sqrt_T(complex_T(1 + a.x, a.y));
    return complex_T(a.x == 0 ? a.x : arctan2_R(a.x, m.x * p.x - m.y * p.y),
               arcsinh_R(m.x * p.y - m.y * p.x));
}

T arccos_T(T a)
{
    if (is_huge_T(a))
        return complex_T(arctan2_R(fabs_R(a.y), a.x), -arcsin_T(a).y);
    T m = sqrt_T(complex_T(1 - a.x, -a.y)), p = sqrt_T(complex_T(1 + a.x, a.y));
    return complex_T(a.x == 0 ? (R)1.57079632679489662 : 2 * arctan2_R(m.x, p.x),
               arcsinh_R(p.x * m.y - p.y * m.x));
}

T arcsinh_T(T a)
{
    return over_i_T(arcsin_T(times_i_T(a)));
}

T arccosh_T(T a)
{
    T angle = arccos_T(a);
    return complex_T(fabs_R(angle.y), a.y == a.y ? copysign_R(angle.x, a.y) : angle.x);
}

T arctanh_T(T a)
{
    R x = fabs_R(a.x), y = a.y;
    if (is_huge_T(a)) {
        // This is 1 / a + i pi / 2 above the real axis. Halving keeps the reciprocal in range.
        T twice = isinf_T(a) ? complex_T(0, 0) : reciprocal_T(complex_T(a.x / 2, y / 2));
        R imag = copysign_R((R)1.57079632679489662, y) + twice.y / 2;
        return complex_T(copysign_R(twice.x / 2, a.x), y == y ? imag : y);
    }
    R real = x == 1 ? (log_R(hypot_R(2, y)) - log_R(fabs_R(y))) / 2
           : x == 0 ? 0 : log1p_R(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
    R imag = x == 1 && y != 0 ? arctan2_R(copysign_R(2, y), -fabs_R(y))
                              : arctan2_R(2 * y, (1 - x) * (1 + x) - y * y);
    return complex_T(copysign_R(real, a.x), imag / 2);
}

T arctan_T(T a)
{
    return over_i_T(arctanh_T(times_i_T(a)));
}

// Forms with no branch or call, as in inline.c.

// exp(a), given the cosine and the sine of its imaginary part.
T exp_from_angle_T(R c, R s, T a)
{
    const R limit = BITS == 64 ? 700 : 80;
    R size = inline_exp_R(a.x < limit ? a.x : a.x / 4), again = a.x < limit ? 1 : size;
    R x = c * again * again * again * size, y = s * again * again * again * size;
    // Without an angle, only a length of zero or infinity says anything.
    R lost_x = fabs_R(a.x) == INFINITY ? size : NAN, lost_y = a.x == -INFINITY ? 0 : NAN;
    x = fabs_R(a.y) < INFINITY ? x : lost_x;
    y = fabs_R(a.y) < INFINITY ? y : lost_y;
    return complex_T(x, a.y == 0 ? a.y : y);
}

T inline_log_T(T a)
{
    R p = fabs_R(a.x), q = fabs_R(a.y), large = p > q ? p : q, small = p > q ? q : p;
    R scale = large > (R)0x1p120 ? (R)0.5 : large < (R)0x1p-120 ? (R)0x1p60 : 1;
    R halvings = large > (R)0x1p120 ? 1 : large < (R)0x1p-120 ? -60 : 0;
    R size = inline_hypot_R(a.x * scale, a.y * scale);
    // Near the unit circle it is log1p(excess) / 2.
    R excess = (large - 1) * (large + 1) + small * small, sum = 1 + excess;
    R distance = fabs_R(size * (halvings == 0 ? 1 : 0) - (R)1.1);
    R tail = distance < (R)0.4 ? (excess - (sum - 1)) / sum : 0;
    R logarithm = log_plus_R(distance < (R)0.4 ? sum : size, tail);
    R x = distance < (R)0.4 ? logarithm / 2 : fused_R(halvings, (R)0.693147180559945309, logarithm);
    return complex_T(x, inline_arctan2_R(a.y, a.x));
}

T inline_sqrt_T(T a)
{
    R p = fabs_R(a.x), q = fabs_R(a.y), longer = p > q ? p : q;
    R scale = longer > 1 ? (R)0.25 : (R)0x1p40, undo = longer > 1 ? 2 : (R)0x1p-20;
    R large = sqrt_R((p * scale + inline_hypot_R(p * scale, q * scale)) / 2) * undo;
    R small = large == 0 ? 0 : q / (2 * large);
    R x = a.x >= 0 ? large : small, y = copysign_R(a.x >= 0 ? small : large, a.y);
    return complex_T(q == INFINITY ? q : x, q == INFINITY ? a.y : y);
}

// The same arithmetic as in divide, with choices in place of its branches.
T inline_divide_T(T a, T b)
{
    R p = fabs_R(b.x), q = fabs_R(b.y), large = p >= q ? b.x : b.y, small = p >= q ? b.y : b.x;
    R u = p >= q ? a.x : a.y, v = p >= q ? a.y : a.x, ratio = small / large;
    R x = u + v * ratio, y = p >= q ? v - u * ratio : u * ratio - v;
    R scale = p + q == 0 ? INFINITY : 1 / (large + small * ratio);
    return complex_T((p + q == 0 ? a.x : x) * scale, (p + q == 0 ? a.y : y) * scale);
}

T inline_reciprocal_T(T a)
{
    R p = fabs_R(a.x), q = fabs_R(a.y), large = p >= q ? a.x : a.y, small = p >= q ? a.y : a.x;
    R ratio = small / large, size = large + small * ratio;
    return complex_T((p >= q ? 1 : ratio) / size, -(p >= q ? ratio : 1) / size);
}

// sinh(x) u + i cosh(x) v, whose parts may be finite although those functions are not.
T hyperbolic_T(R x, R u, R v)
{
    const R limit = BITS == 64 ? 700 : 80;
    R part = fabs_R(x) < limit ? x : x / 4, odd = inline_sinh_R(part), even = inline_cosh_R(part);
    R again = fabs_R(x) < limit ? 1 : 2 * even;
    return complex_T(u * again * again * again * odd, v * again * again * again * even);
}

// These are given the cosine and the sine of the imaginary part, which are NaN if it is not finite.

T sinh_from_angle_T(R c, R s, T a)
{
    T value = hyperbolic_T(a.x, c, s);
    R p = fabs_R(a.x), lost = (p == 0) | (p == INFINITY) ? p : NAN;
    return complex_T(c == c ? value.x : lost, a.y == 0 ? a.y : value.y);
}

T cosh_from_angle_T(R c, R s, T a)
{
    T value = hyperbolic_T(a.x, s, c);
    R lost_x = fabs_R(a.x) == INFINITY ? INFINITY : NAN, lost_y = a.x == 0 ? 0 : NAN;
    R y = a.y == 0 ? copysign_R(0, a.x) * a.y : value.x;
    return complex_T(c == c ? value.y : lost_x, c == c ? y : lost_y);
}

T tanh_from_angle_T(R c, R s, T a)
{
    R p = fabs_R(a.x), h = inline_sinh_R(a.x), size = h * h + c * c;
    R x = p > 20 ? copysign_R(1, a.x) : h * inline_cosh_R(a.x) / size;
    R y = p > 20 ? 4 * s * c * inline_exp_R(-2 * p) : s * c / size;
    R lost_x = p == INFINITY ? x : p == 0 ? a.x : NAN, lost_y = p == INFINITY ? 0 : NAN;
    return complex_T(c == c ? x : lost_x, a.y == 0 ? a.y : c == c ? y : lost_y);
}

// And these, those of the real part.

T sin_from_angle_T(R c, R s, T a)
{
    T value = over_i_T(sinh_from_angle_T(c, s, times_i_T(a)));
    return complex_T(value.x, c == c ? value.y : fabs_R(a.y) == INFINITY ? INFINITY : value.y);
}

T cos_from_angle_T(R c, R s, T a)
{
    return cosh_from_angle_T(c, s, times_i_T(a));
}

T tan_from_angle_T(R c, R s, T a)
{
    return over_i_T(tanh_from_angle_T(c, s, times_i_T(a)));
}

// b log(a) as C's cpow has it, for a finite b. An infinite length prevails over a lost angle.
T times_logarithm_T(T logarithm, T b)
{
    R x = logarithm.x, y = logarithm.y;
    return multiply_T(b, complex_T(x, (fabs_R(x) == INFINITY) & (y != y) ? 0 : y));
}
