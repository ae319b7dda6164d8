/* Primitives that move values between the lanes of a vector. */
#pragma once
#include "vectors.h"

#define COUNT(v) (int)(sizeof(v) / sizeof((v)[0]))
#define UNROLLED(i, n) _Pragma("GCC unroll 16") for (int i = 0; i < (n); i++)

/* Lane i of the result is lane `index` of a followed by b; `integers` have as many lanes. */
#ifdef __clang__
#define PICK(integers, a, b, index) \
    __typeof__(a) picked = {0}; \
    for (int i = 0; i < COUNT(a); i++) picked[i] = ((index) < COUNT(a) ? a : b)[(index) % COUNT(a)]; \
    return picked
#else
#define PICK(integers, a, b, index) \
    integers order = {0}; \
    UNROLLED(i, COUNT(a)) order[i] = index; \
    return __builtin_shuffle(a, b, order)
#endif

/* a[first], b[first], a[first + 1], b[first + 1], ... */
PRIMITIVE vec interleave(vec a, vec b, int first) { PICK(mask, a, b, i % 2 * LANES + first + i / 2); }
PRIMITIVE vec every_other(vec a, vec b, int first) { PICK(mask, a, b, first + 2 * i); }

/* Lane i takes the value of lane i ^ distance. */
PRIMITIVE vec swap_lanes(vec v, int distance) { PICK(mask, v, v, (i ^ distance) % LANES); }

/* Lane i of the result is the sum of the lanes of v[i], added in the same order for every i.
   If the inner loop's length varied, gcc would keep the vectors in memory. */
PRIMITIVE vec sum_each(vec *v) {
    UNROLLED(round, __builtin_ctz(LANES)) UNROLLED(i, LANES / 2) {
        int n = LANES / 2 >> round;
        if (i < n) v[i] = interleave(v[i], v[i + n], 0) + interleave(v[i], v[i + n], LANES / 2);
    }
    return v[0];
}

/* A square of n vectors of any type, by their `interleave`; `in` and `out` are for vector i. */
#define TRANSPOSE(type, n, interleave, in, out) \
    type v[n], next[n]; \
    UNROLLED(i, n) v[i] = in; \
    UNROLLED(round, __builtin_ctz(n)) { \
        UNROLLED(i, n) next[i] = interleave(v[i / 2], v[i / 2 + n / 2], i % 2 * n / 2); \
        UNROLLED(i, n) v[i] = next[i]; \
    } \
    UNROLLED(i, n) out

/* Transpose a square of LANES x LANES values. */
PRIMITIVE void transpose_square(real *out, long out_step, const real *in, long in_step) {
    TRANSPOSE(vec, LANES, interleave, load(in + i * in_step), store(out + i * out_step, v[i]));
}

/* Using a vector as a queue, whose head is its first lane. */

PRIMITIVE real first_lane(vec v) { return v[0]; }

PRIMITIVE vec rotate_down(vec v) { PICK(mask, v, v, (i + 1) % LANES); }

/* Left to itself, gcc reads memory again for each use, which is slow across two cache lines. */
PRIMITIVE vec load_once(const real *p) {
    vec v = load(p);
#ifdef __AVX2__
    __asm__("" : "+v"(v));
#endif
    return v;
}
