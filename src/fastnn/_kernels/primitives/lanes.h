/* Primitives that move values between the lanes of a vector. */
#pragma once
#include "vectors.h"

/* Lane i of the result is lane `index` of a followed by b. */
#ifdef __clang__
#define PICK(a, b, index) \
    vec picked = {0}; \
    EACH_LANE picked[i] = ((index) < LANES ? a : b)[(index) % LANES]; \
    return picked
#else
#define PICK(a, b, index) \
    mask order = {0}; \
    _Pragma("GCC unroll 16") EACH_LANE order[i] = index; \
    return __builtin_shuffle(a, b, order)
#endif

/* a[first], b[first], a[first + 1], b[first + 1], ... */
PRIMITIVE vec interleave(vec a, vec b, int first) { PICK(a, b, i % 2 * LANES + first + i / 2); }
PRIMITIVE vec every_other(vec a, vec b, int first) { PICK(a, b, first + 2 * i); }

/* Lane i takes the value of lane i ^ distance. */
PRIMITIVE vec swap_lanes(vec v, int distance) {
#ifdef __clang__
    vec swapped = {0};
    EACH_LANE swapped[i] = v[(i ^ distance) % LANES];
    return swapped;
#else
    mask order = {0};
    _Pragma("GCC unroll 16") EACH_LANE order[i] = i ^ distance;
    return __builtin_shuffle(v, order);
#endif
}

/* Lane i of the result is the sum of the lanes of v[i], added in the same order for every i. */
PRIMITIVE vec sum_each(vec *v) {
    _Pragma("GCC unroll 4") for (int n = LANES / 2; n; n /= 2)
        _Pragma("GCC unroll 8") for (int i = 0; i < n; i++)
            v[i] = interleave(v[i], v[i + n], 0) + interleave(v[i], v[i + n], LANES / 2);
    return v[0];
}

/* Transpose a square of LANES x LANES values. */
PRIMITIVE void transpose_square(real *out, long out_step, const real *in, long in_step) {
    vec v[LANES], next[LANES];
    _Pragma("GCC unroll 16") EACH_LANE v[i] = load(in + i * in_step);
    _Pragma("GCC unroll 4") for (int n = LANES / 2; n; n /= 2) {
        _Pragma("GCC unroll 16") EACH_LANE
            next[i] = interleave(v[i / 2], v[i / 2 + LANES / 2], i % 2 * LANES / 2);
        _Pragma("GCC unroll 16") EACH_LANE v[i] = next[i];
    }
    _Pragma("GCC unroll 16") EACH_LANE store(out + i * out_step, v[i]);
}

/* Using a vector as a queue, whose head is its first lane. */

PRIMITIVE real first_lane(vec v) { return v[0]; }

PRIMITIVE vec rotate_down(vec v) { PICK(v, v, (i + 1) % LANES); }

/* Left to itself, gcc reads memory again for each use, which is slow across two cache lines. */
PRIMITIVE vec load_once(const real *p) {
    vec v = load(p);
#ifdef __AVX2__
    __asm__("" : "+v"(v));
#endif
    return v;
}
