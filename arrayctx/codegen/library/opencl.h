// What generated OpenCL C starts with.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#if defined(__clang__) && __clang_major__ >= 11
#define ANY_ORDER _Pragma("clang fp reassociate(on) contract(fast)")
#define FUSED _Pragma("clang fp contract(fast)")
#else
#define ANY_ORDER
#define FUSED
#endif
#define INLINE static inline __attribute__((always_inline))
#define USUALLY(test) (test)
#define LANES(type, count) type##count
#define SPLAT(type, number) ((type)(number))
#define VECTOR(space, type, entry) \
  ((space struct { type lanes; } __attribute__((packed, may_alias)) *)&(entry))->lanes
#if defined(__AVX512F__) && __clang_major__ >= 12
// Tuned for most other CPUs with AVX-512, loops would fill only half of each register.
#define NOINLINE __attribute__((noinline, min_vector_width(512), target("tune=knl")))
// A load that is wholly masked maps no page in, and takes 60 times as long until something does.
#define MAP_CONSTANTS __constant char first_constant[] = "."; \
  (void)*(volatile __constant char *)first_constant
#define STAY_SCALAR __asm__ volatile("")
#else
#define STAY_SCALAR
#define NOINLINE __attribute__((noinline))
#define MAP_CONSTANTS
#endif
#define gid(axis) ((long) get_group_id(axis))
#define lid(axis) ((long) get_local_id(axis))
