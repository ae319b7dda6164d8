/* A step in summing the lanes of many vectors at once. */
#pragma once
#include "vectors.h"

/* The sums of neighbouring lanes: those of a, and then those of b. */
PRIMITIVE vec fold_pairs(vec a, vec b) {
#ifdef __clang__
    vec sums;
    EACH_LANE sums[i] = 2 * i < LANES ? a[2 * i] + a[2 * i + 1] : b[2 * i - LANES] + b[2 * i + 1 - LANES];
    return sums;
#else
    mask even = {0};
    EACH_LANE even[i] = 2 * i;
    return __builtin_shuffle(a, b, even) + __builtin_shuffle(a, b, even + 1);
#endif
}
