// The error function and its complement, in the manner of inline.c.

// erf(x), for |x| up to 1.
T erf_near_zero_T(T x)
{
    T z = x * x, p;
    if (BITS == 64) {
        p = quartic_T(z, 5.957176147748911e-11, -1.1372848856791674e-09, 1.4659775274047436e-08,
                      -1.6350312701054695e-07, 1.6461000484121368e-06);
        p = quartic_T(z, p, -1.4925595266831182e-05, 0.0001205533111164271, -0.000854832698083379,
                      0.0052239776248180145);
        p = quartic_T(z, p, -0.026866170645076792, 0.11283791670954879, -0.3761263890318375,
                      0.1283791670955126);
    } else {
        p = fused_T(z, fused_T(z, 7.875875e-05f, -0.00080168643f), 0.0051890872f);
        p = quartic_T(z, p, -0.026854211f, 0.11283594f, -0.37612626f, 0.12837917f);
    }
    return fused_T(x, p, x);
}

// erfc(x), for x from 1 / 2 up. It is exp(-x^2) / (x + 1 / 2) times a polynomial in t.
T erfc_far_out_T(T x)
{
    x = within_T(x, 0, BITS == 64 ? 28 : 11);
    const T centre = BITS == 64 ? 3 : 2;
    T t = (x - centre) / (x + centre), p;
    if (BITS == 64) {
        p = quartic_T(t, 4.317840707153913e-09, 3.562122515286398e-08, -4.21275978699962e-08,
                      -2.9203737759550225e-07, 1.5153703551546689e-07);
        p = quartic_T(t, p, 1.7262598508076522e-06, -3.5062314865817497e-07,
                      -1.00464916522943e-05, 2.4693987671217202e-06);
        p = quartic_T(t, p, 6.254874547584198e-05, -5.2578707458275e-05, -0.00038991598938353746,
                      0.0009443450154466568);
        p = quartic_T(t, p, 0.0012646958937080185, -0.011885257446226939, 0.03415401367278701,
                      -0.059636831708187954);
        p = quartic_T(t, p, 0.06482257935135909, -0.02378114717671692, -0.06781055306229042,
                      0.6265040291348648);
    } else {
        p = quartic_T(t, -0.0006879704f, 0.0004802576f, 0.004369515f, -0.0039770002f,
                      -0.027114635f);
        p = quartic_T(t, p, 0.08202167f, -0.083014764f, -0.046381805f, 0.6384892f);
    }
    // The exponential would magnify the rounding of the square.
    T square = x * x, head = upper_half_T(x);
    T lost = fused_T(x - head, x + head, head * head - square);
    return exp_of_sum_T(-square, -lost) * (p / (x + (T)0.5));
}

T inline_erf_T(T x)
{
    T near = erf_near_zero_T(x), far = copysign_T(1 - erfc_far_out_T(fabs_T(x)), x);
    return fabs_T(x) < 1 ? near : far;
}

T inline_erfc_T(T x)
{
    T near = 1 - erf_near_zero_T(x), far = erfc_far_out_T(fabs_T(x));
    return fabs_T(x) < (T)0.5 ? near : x < 0 ? 2 - far : far;
}
