// What generated C starts with. It gives GCC and Clang the part of OpenCL C that the scalar library
// is written in. No header is included, which saves time and leaves these names free.

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long long ulong;
// In OpenCL, as not on Windows or Arm, long has 64 bits and char has a sign.
#define long long long
#define char signed char
#define INT_MIN (-__INT_MAX__ - 1)
#define LONG_MIN (-__LONG_LONG_MAX__ - 1)
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

// These are complex numbers, and LANES names the vectors.
typedef struct { float x, y; } float2;
typedef struct { double x, y; } double2;

#define LANES(type, count) type##x##count
#define DEFINE_LANES(type, count) \
  typedef type LANES(type, count) __attribute__((vector_size(count * sizeof(type))));
DEFINE_LANES(float, 2) DEFINE_LANES(float, 4) DEFINE_LANES(float, 8) DEFINE_LANES(float, 16)
DEFINE_LANES(double, 2) DEFINE_LANES(double, 4) DEFINE_LANES(double, 8)
#define SPLAT(type, number) ((number) - (type){0})
#define VECTOR(space, type, entry) \
  ((struct { type lanes; } __attribute__((packed, may_alias)) *)&(entry))->lanes

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define STAY_SCALAR __asm__ volatile("")
#define USUALLY(test) __builtin_expect(test, 1)
#define PRAGMA(words) _Pragma(#words)
#ifdef __clang__
#define ANY_ORDER PRAGMA(clang fp reassociate(on) contract(fast))
#define REDUCTIONS(clauses)
#define ONE_VECTOR(lanes) PRAGMA(clang loop unroll(disable) vectorize_width(lanes) interleave_count(1))
#define FOR_VECTORS(i, first, lanes, vectors) \
  PRAGMA(clang loop unroll(disable) vectorize_width(lanes / vectors) interleave_count(vectors)) \
  for (long i = (first), i##_stop = i + lanes; i < i##_stop; i++)
#else
// GCC reorders the terms of a sum only in a loop that is marked.
#define ANY_ORDER
#define REDUCTIONS(clauses) PRAGMA(omp simd clauses)
#define ONE_VECTOR(lanes) PRAGMA(GCC ivdep) PRAGMA(GCC unroll 1)
// GCC does as many trips at once as fill a vector of the narrowest type in the loop. So each trip
// stores a number that is narrow enough, and the empty assembly keeps those stores alive.
#define NARROW(bytes) __typeof__(__builtin_choose_expr(bytes >= 4, (int)0, \
  __builtin_choose_expr(bytes == 2, (short)0, (char)0)))
#define FOR_VECTORS(i, first, lanes, vectors) \
  for (NARROW(__BIGGEST_ALIGNMENT__ / lanes) i##_pace[lanes], i##_once = 1; i##_once; \
       i##_once = 0, ({ __asm__ volatile("" : : "m"(i##_pace)); })) \
  FOR_LANES(i, first, lanes) if (i##_pace[i + lanes - i##_stop] = 0, 1)
#endif
#define FOR_LANES(i, first, lanes) \
  ONE_VECTOR(lanes) for (long i = (first), i##_stop = i + lanes; i < i##_stop; i++)
// Each lane has the quick value of x and y, which are that lane of a and b, or the sure one if that
// is NaN. Clang vectorises a loop over an array, but not one over a vector.
#define RETURN_LANES(type, real, integer, a, b, quick, sure) \
  enum { COUNT = sizeof(type) / sizeof(real) }; \
  union { type whole; real at[COUNT]; } xs = {a}, ys = {b}, value; \
  integer missed = 0; \
  FOR_LANES(k, 0, COUNT) { \
    real x = xs.at[k], y = ys.at[k], tried = quick; \
    value.at[k] = tried; \
    missed |= tried != tried; \
  } \
  for (int k = 0; missed && k < COUNT; k++) { \
    real x = xs.at[k], y = ys.at[k]; \
    if (value.at[k] != value.at[k]) value.at[k] = sure; \
  } \
  return value.whole
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMA)
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

#define REINTERPRET(to, from) \
  INLINE to as_##to(from a) { union { from a; to b; } both = {a}; return both.b; }
REINTERPRET(float, uint) REINTERPRET(int, float) REINTERPRET(uint, float)
REINTERPRET(double, ulong) REINTERPRET(ulong, double)
INLINE long as_long(double a) { return as_ulong(a); }
