// Loops that only move data or only compute, in what C and OpenCL C have in common.
// Before them come the vector types Words and Reals, and the address space SPACE.

// Three arrays of `length` vectors lie one after another. This visits their entries from `first` to
// `stop` by `step`, and repeats that `passes` times.
static void sweep(volatile SPACE Words *a, int length, int first, int stop, int step, int passes,
                  int writes)
{
    volatile SPACE Words *b = a + length, *c = b + length;
    Words x = a[0], y = x, z = x;
    for (int pass = 0; pass < passes; pass++)
        if (writes)
            for (int k = first; k < stop; k += step)
                a[k] = b[k] + c[k];
        else
            for (int k = first; k < stop; k += step)
                x ^= a[k], y ^= b[k], z ^= c[k];
    if (first < stop)
        a[first] = x ^ y ^ z;
}

// Twelve chains hide the latency of two units, and fit in sixteen registers. The factor and the
// term come from memory, so that the compiler cannot know them.
#define CHAINS(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
#define BEGIN(k) Reals x##k = sum += term;
#define ADVANCE(k) x##k = x##k * factor + term;
#define END(k) sum += x##k;
static void multiply_add(SPACE Reals *own, int trips)
{
    Reals factor = own[0], term = own[1], sum = term;
    CHAINS(BEGIN)
    for (int trip = 0; trip < trips; trip++) {
        CHAINS(ADVANCE)
    }
    CHAINS(END)
    own[2] = sum;
}
