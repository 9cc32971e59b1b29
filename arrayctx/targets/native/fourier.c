// Fourier transforms of many short lines, with one line in each lane of a vector.
//
// fourier.py puts interface.h before this file, and defines Real, Index (an integer as wide),
// LANES, and the lists of lanes EVEN, ODD, LOW and HIGH. Every lane gets the same operations, so no
// bit depends on how lines are shared among tasks.

#include <stdint.h>
#include <string.h>

typedef Real Vector __attribute__((vector_size(LANES * sizeof(Real))));
typedef Index Lanes __attribute__((vector_size(sizeof(Vector))));
typedef struct { Vector re, im; } Complex;

#ifdef __clang__
#define SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (Lanes){lanes})
#endif
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { FFT, IFFT, RFFT, IRFFT };

// As fourier.py packs it. The arrays have the axes (lines / inner, entries, inner).
typedef struct {
    int64_t kind, points, lines, inner, tasks, scratch_per_task;
    double factor;
} Plan;

// The source or the target of a transform. An entry has one part if it is real, and else two.
typedef struct {
    Real *data;
    int64_t entries, parts;
} Side;

INLINE Complex add(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
INLINE Complex subtract(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }
INLINE Complex times_minus_i(Complex a) { return (Complex){a.im, -a.re}; }
INLINE Complex conjugate(Complex a) { return (Complex){a.re, -a.im}; }
INLINE Complex scaled(Complex a, Real by) { return (Complex){a.re * by, a.im * by}; }

INLINE Complex twiddled(Complex a, const Real *root)
{
    return (Complex){a.re * root[0] - a.im * root[1], a.re * root[1] + a.im * root[0]};
}

INLINE void butterfly4(const Complex *x, int step, Complex *y)
{
    Complex a = add(x[0], x[2 * step]), b = subtract(x[0], x[2 * step]);
    Complex c = add(x[step], x[3 * step]), d = times_minus_i(subtract(x[step], x[3 * step]));
    y[0] = add(a, c), y[1] = add(b, d), y[2] = subtract(a, c), y[3] = subtract(b, d);
}

// The transform of `radix` points, whose k-th root of unity is at roots[k * step].
INLINE void butterfly(int radix, const Complex *x, Complex *y, const Real *roots, int64_t step)
{
    if (radix == 2) {
        y[0] = add(x[0], x[1]), y[1] = subtract(x[0], x[1]);
    } else if (radix == 4) {
        butterfly4(x, 1, y);
    } else if (radix == 8) {
        Complex even[4], odd[4];
        butterfly4(x, 2, even), butterfly4(x + 1, 2, odd);
        odd[1] = scaled(add(odd[1], times_minus_i(odd[1])), roots[step]);
        odd[2] = times_minus_i(odd[2]);
        odd[3] = scaled(subtract(times_minus_i(odd[3]), odd[3]), roots[step]);
        UNROLLED for (int k = 0; k < 4; k++)
            y[k] = add(even[k], odd[k]), y[k + 4] = subtract(even[k], odd[k]);
    } else {
        y[0] = x[0];
        UNROLLED for (int k = 1; 2 * k < radix; k++) {
            Complex even = x[0], odd = {{0}, {0}};
            UNROLLED for (int j = 1; 2 * j < radix; j++) {
                const Real *root = roots + j * k % radix * step;
                even = add(even, scaled(add(x[j], x[radix - j]), root[0]));
                odd = add(odd, scaled(subtract(x[radix - j], x[j]), root[1]));
            }
            y[0] = add(y[0], add(x[k], x[radix - k]));
            y[k] = add(even, times_minus_i(odd)), y[radix - k] = subtract(even, times_minus_i(odd));
        }
    }
}

// Splits each of `done` interleaved transforms into `radix` that have `rest` points (Stockham).
INLINE void pass(int radix, int64_t done, int64_t rest, const Complex *restrict from,
                 Complex *restrict to, const Real *restrict roots, int64_t step)
{
    for (int64_t p = 0; p < rest; p++)
        for (int64_t q = 0; q < done; q++) {
            Complex x[8], y[8];
            UNROLLED for (int k = 0; k < radix; k++)
                x[k] = from[q + done * (p + k * rest)];
            butterfly(radix, x, y, roots, step * done * rest);
            UNROLLED for (int k = 0; k < radix; k++)
                to[q + done * (radix * p + k)] =
                    k && p ? twiddled(y[k], roots + step * done * p * k) : y[k];
        }
}

// The forward transform of buffers[0], which ends up there.
static void forward(int64_t points, Complex **buffers, const Real *roots, int64_t step)
{
    for (int64_t done = 1, rest = points; rest > 1;) {
#define PASS(radix) \
    if (rest % radix == 0) \
        rest /= radix, pass(radix, done, rest, buffers[0], buffers[1], roots, step), done *= radix;
        PASS(8) else PASS(4) else PASS(2) else PASS(3) else PASS(5) else PASS(7)
        SWAP(Complex *, buffers[0], buffers[1]);
    }
}

// A real signal is transformed as a complex one of half the length. This turns the modes of the
// complex signal into twice those of the real one. Applied to conjugates, it goes the other way.
static void untangle(int64_t half, Complex *z, const Real *roots)
{
    for (int64_t k = 0; 2 * k <= half; k++) {
        Complex a = z[k], b = conjugate(z[half - k]);
        Complex odd = twiddled(times_minus_i(subtract(a, b)), roots + 2 * k);
        z[k] = add(add(a, b), odd), z[half - k] = conjugate(subtract(add(a, b), odd));
    }
}

INLINE void transpose(Vector *rows)
{
    UNROLLED for (int round = 1; round < LANES; round *= 2) {
        Vector next[LANES];
        UNROLLED for (int k = 0; k < LANES / 2; k++) {
            next[2 * k] = SHUFFLE(rows[k], rows[k + LANES / 2], LOW);
            next[2 * k + 1] = SHUFFLE(rows[k], rows[k + LANES / 2], HIGH);
        }
        UNROLLED for (int k = 0; k < LANES; k++)
            rows[k] = next[k];
    }
}

INLINE Vector load(const Real *from)
{
    Vector value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(Real *to, Vector value) { memcpy(to, &value, sizeof value); }

// Moves the lines from `first` on into the vectors, or out of them. Each number is multiplied by
// one of the two factors, in turn.
INLINE void move(int is_out, Side side, const Plan *plan, int64_t first, Vector *v, const Real *by)
{
    int64_t inner = plan->inner, length = side.entries * side.parts, row = inner * side.parts;
    int64_t lanes = plan->lines - first < LANES ? plan->lines - first : LANES, j = 0;
    Real *starts[LANES];
    for (int k = 0; k < lanes; k++)
        starts[k] = side.data + (first + k) / inner * length * inner + (first + k) % inner * side.parts;
    if (lanes == LANES && inner == 1) {
        for (; j + LANES <= length; j += LANES) {
            Vector tile[LANES];
            UNROLLED for (int k = 0; k < LANES; k++)
                tile[k] = is_out ? v[j + k] * by[k % 2] : load(starts[k] + j);
            transpose(tile);
            UNROLLED for (int k = 0; k < LANES; k++)
                if (is_out)
                    store(starts[k] + j, tile[k]);
                else
                    v[j + k] = tile[k] * by[k % 2];
        }
    } else if (lanes == LANES && first % inner + LANES <= inner && side.parts == 2) {
        for (Real *at = starts[0]; j < length; j += 2, at += row)
            if (is_out) {
                Vector re = v[j] * by[0], im = v[j + 1] * by[1];
                store(at, SHUFFLE(re, im, LOW)), store(at + LANES, SHUFFLE(re, im, HIGH));
            } else {
                Vector a = load(at), b = load(at + LANES);
                v[j] = SHUFFLE(a, b, EVEN) * by[0], v[j + 1] = SHUFFLE(a, b, ODD) * by[1];
            }
    }
    for (; j < length; j++) {
        int64_t offset = side.parts == 2 ? j / 2 * row + j % 2 : j * row;
        Vector value = is_out ? v[j] * by[j % 2] : (Vector){0};
        for (int k = 0; k < lanes; k++)
            if (is_out)
                starts[k][offset] = value[k];
            else
                value[k] = starts[k][offset];
        if (!is_out)
            v[j] = value * by[j % 2];
    }
}

// The slots are the plan, the roots of unity, the source, the target and the scratch.
// An inverse transform is the conjugate of the forward transform of the conjugate.
EXPORT void transform(int task, void *const *slots, const int *at)
{
    const Plan *plan = slots[0];
    const Real *roots = slots[1];
    int64_t kind = plan->kind, n = plan->points, points = kind < RFFT ? n : n / 2;
    Side signal = {0, n, kind < RFFT ? 2 : 1}, modes = {0, kind < RFFT ? n : points + 1, 2};
    Side source = kind == IRFFT ? modes : signal, target = kind == IRFFT ? signal : modes;
    source.data = slots[2], target.data = slots[3];
    uintptr_t scratch = (uintptr_t)slots[4] + task * plan->scratch_per_task;
    Complex *start = (Complex *)(scratch + -scratch % sizeof(Vector));
    Complex *buffers[] = {start, start + points + 1};
    Real sign = kind == IFFT || kind == IRFFT ? -1 : 1, factor = plan->factor / (1 + (kind == RFFT));
    const Real before[] = {1, sign}, after[] = {factor, factor * sign};

    int64_t groups = (plan->lines + LANES - 1) / LANES;
    for (int64_t g = groups * task / plan->tasks; g < groups * (task + 1) / plan->tasks; g++) {
        move(0, source, plan, g * LANES, (Vector *)buffers[0], before);
        if (kind == IRFFT) {
            buffers[0][0].im = buffers[0][points].im = (Vector){0};
            untangle(points, buffers[0], roots);
        }
        forward(points, buffers, roots, 2 * n / points);
        if (kind == RFFT) {
            buffers[0][points] = buffers[0][0];
            untangle(points, buffers[0], roots);
        }
        move(1, target, plan, g * LANES, (Vector *)buffers[0], after);
    }
}
