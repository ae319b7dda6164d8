/* Vectors of bytes that hold four bits each. */
#pragma once
#include "vectors.h"
#ifdef __aarch64__
#include <arm_neon.h>
#endif

typedef uint8_t nibbles __attribute__((vector_size(VECTOR_BYTES)));

PRIMITIVE nibbles splat_nibble(uint8_t x) { return x + (nibbles){0}; }
PRIMITIVE nibbles load_nibbles(const uint8_t *p) { nibbles v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE void store_nibbles(uint8_t *p, nibbles v) { memcpy(p, &v, sizeof v); }

#define BIT_COUNTS _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4)
PRIMITIVE nibbles count_bits(nibbles v) {
#if defined(__AVX512F__)
    return (nibbles)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(BIT_COUNTS), (__m512i)v);
#elif defined(__AVX2__)
    return (nibbles)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(BIT_COUNTS), (__m256i)v);
#elif defined(__aarch64__)
    return (nibbles)vcntq_u8((uint8x16_t)v);
#else
    v -= v >> 1 & 5;
    return (v & 3) + (v >> 2);
#endif
}
