/* Vector primitives for one precision (REAL_BITS) and the instruction set being compiled for. */
#pragma once
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#if REAL_BITS == 32
typedef float real;
typedef int32_t lane;
#define MANTISSA_BITS 23
#define TYPED(name) name##_ps
#else
typedef double real;
typedef int64_t lane;
#define MANTISSA_BITS 52
#define TYPED(name) name##_pd
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#define X86(name) TYPED(_mm512_##name)
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define X86(name) TYPED(_mm256_##name)
#elif defined(__SSE2__)
#define VECTOR_BYTES 16
#define X86(name) TYPED(_mm_##name)
#else
#define VECTOR_BYTES 16
#endif

enum { LANES = VECTOR_BYTES / sizeof(real) };
typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef lane mask __attribute__((vector_size(VECTOR_BYTES)));

#define PRIMITIVE static inline __attribute__((always_inline))
#define EACH_LANE for (int i = 0; i < LANES; i++)
#define specialized_void __attribute__((always_inline)) void

/* Without the empty statement, gcc drops the calls to a function that only prefetches. */
PRIMITIVE void prefetch(const void *p) { __builtin_prefetch(p); __asm__ volatile(""); }
PRIMITIVE vec splat(real x) { return x - (vec){0}; }
PRIMITIVE vec load(const real *p) { vec v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE void store(real *p, vec v) { memcpy(p, &v, sizeof v); }
PRIMITIVE mask less(vec a, vec b) { return (mask)(a < b); }
PRIMITIVE mask equal(vec a, vec b) { return (mask)(a == b); }
PRIMITIVE vec where(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }
PRIMITIVE vec vabs(vec v) { return (vec)((mask)v & ~(mask)splat(-0.0)); }
PRIMITIVE vec shift_to_exponent(vec v) { return (vec)((mask)v << MANTISSA_BITS); }
PRIMITIVE mask first_lanes(int n) { mask m = {0}; EACH_LANE m[i] = i; return (mask)(m < (lane)n); }

#ifdef X86
PRIMITIVE vec vmin(vec a, vec b) { return X86(min)(a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return X86(max)(a, b); }
PRIMITIVE vec vsqrt(vec v) { return X86(sqrt)(v); }
#else
PRIMITIVE vec vmin(vec a, vec b) { return where(less(a, b), a, b); }
PRIMITIVE vec vmax(vec a, vec b) { return where(less(b, a), a, b); }
PRIMITIVE vec vsqrt(vec v) { EACH_LANE v[i] = __builtin_sqrt(v[i]); return v; }
#endif

#ifdef __AVX2__
PRIMITIVE vec fused(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
#else
PRIMITIVE vec fused(vec a, vec b, vec c) { return a * b + c; }
#endif

#if defined(__AVX512F__)
PRIMITIVE vec load_first(const real *p, int n) { return X86(maskz_loadu)((1u << n) - 1, p); }
PRIMITIVE void store_first(real *p, vec v, int n) { X86(mask_storeu)(p, (1u << n) - 1, v); }
PRIMITIVE real vsum(vec v) { return X86(reduce_add)(v); }
#else
#if defined(__AVX2__)
PRIMITIVE vec load_first(const real *p, int n) { return X86(maskload)(p, (__m256i)first_lanes(n)); }
PRIMITIVE void store_first(real *p, vec v, int n) { X86(maskstore)(p, (__m256i)first_lanes(n), v); }
#else
PRIMITIVE vec load_first(const real *p, int n) { vec v = {0}; EACH_LANE if (i < n) v[i] = p[i]; return v; }
PRIMITIVE void store_first(real *p, vec v, int n) { EACH_LANE if (i < n) p[i] = v[i]; }
#endif
PRIMITIVE real vsum(vec v) {
    for (int half = LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++) v[i] += v[i + half];
    return v[0];
}
#endif
