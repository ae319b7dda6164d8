/* Using a vector as a queue, whose head is its first lane. */
#pragma once
#include "vectors.h"

PRIMITIVE real first_lane(vec v) { return v[0]; }

PRIMITIVE vec rotate_down(vec v) {
#ifdef __clang__
    vec rotated = {0};
    EACH_LANE rotated[i] = v[(i + 1) % LANES];
    return rotated;
#else
    mask order = {0};
    _Pragma("GCC unroll 16") EACH_LANE order[i] = (i + 1) % LANES;
    return __builtin_shuffle(v, order);
#endif
}

/* Left to itself, gcc reads memory again for each use, which is slow across two cache lines. */
PRIMITIVE vec load_once(const real *p) {
    vec v = load(p);
#ifdef __AVX2__
    __asm__("" : "+v"(v));
#endif
    return v;
}
