/* Vectors of 32-bit integers, each of which may hold a pair of 16-bit ones. */
#pragma once
#include "lanes.h"

enum { INT_LANES = VECTOR_BYTES / 4 };
typedef int32_t ivec __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef int16_t shorts __attribute__((vector_size(2 * LANES)));
#define EACH_INT for (int i = 0; i < INT_LANES; i++)

PRIMITIVE ivec isplat(int32_t x) { return x - (ivec){0}; }
PRIMITIVE ivec isplat_pair(const int16_t *p) { int32_t x; memcpy(&x, p, 4); return isplat(x); }

/* To the nearest integers. From doubles, gcc would narrow the plain form one lane at a time. */
PRIMITIVE void store_rounded(int16_t *p, vec v) {
#if defined(__AVX512F__) && REAL_BITS == 64
    shorts s = (shorts)_mm256_cvtepi32_epi16(_mm512_cvtpd_epi32(v));
#elif defined(__AVX2__) && REAL_BITS == 64
    __m128i s = _mm256_cvtpd_epi32(v);
    s = _mm_packs_epi32(s, s);
#else /* Adding the constant rounds to an integer, and leaves it in the low bits. */
    shorts s = __builtin_convertvector((mask)(v + splat(1.5 * (1ULL << MANTISSA_BITS))), shorts);
#endif
    memcpy(p, &s, sizeof(shorts));
}

#if defined(__AVX512F__)
/* If gcc sees a comparison's mask being widened, it may spill only the low bytes of the result. */
#define WIDENED(comparison) ({ __typeof__(comparison) bits = comparison; __asm__("" : "+k"(bits)); bits; })
PRIMITIVE ivec pair_products(ivec a, ivec b) { return (ivec)_mm512_madd_epi16((__m512i)a, (__m512i)b); }
PRIMITIVE uint32_t bits_below(ivec a, ivec b) { return WIDENED(_mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b)); }
#elif defined(__AVX2__)
PRIMITIVE ivec pair_products(ivec a, ivec b) { return (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
PRIMITIVE uint32_t bits_below(ivec a, ivec b) { return _mm256_movemask_ps((__m256)(a < b)); }
#elif defined(__SSE2__)
PRIMITIVE ivec pair_products(ivec a, ivec b) { return (ivec)_mm_madd_epi16((__m128i)a, (__m128i)b); }
PRIMITIVE uint32_t bits_below(ivec a, ivec b) { return _mm_movemask_ps((__m128)(a < b)); }
#else
PRIMITIVE ivec low_halves(ivec v) { return ((v & 0xffff) ^ 0x8000) - 0x8000; }
PRIMITIVE ivec pair_products(ivec a, ivec b) { return low_halves(a) * low_halves(b) + (a >> 16) * (b >> 16); }
PRIMITIVE uint32_t bits_below(ivec a, ivec b) { uint32_t m = 0; EACH_INT m |= (a[i] < b[i]) << i; return m; }
#endif

#if defined(__AVX512F__)
PRIMITIVE ivec imin(ivec a, ivec b) { return (ivec)_mm512_min_epi32((__m512i)a, (__m512i)b); }
PRIMITIVE real vleast(vec v) { return X86(reduce_min)(v); }
#if REAL_BITS == 32
PRIMITIVE uint32_t bits_equal(vec a, vec b) { return WIDENED(_mm512_cmpeq_ps_mask(a, b)); }
#else
PRIMITIVE uint32_t bits_equal(vec a, vec b) { return WIDENED(_mm512_cmpeq_pd_mask(a, b)); }
#endif
#else
#if defined(__AVX2__)
PRIMITIVE ivec imin(ivec a, ivec b) { return (ivec)_mm256_min_epi32((__m256i)a, (__m256i)b); }
#else
PRIMITIVE ivec imin(ivec a, ivec b) { return b ^ ((a ^ b) & (a < b)); }
#endif
PRIMITIVE real vleast(vec v) { real m = v[0]; EACH_LANE m = v[i] < m ? v[i] : m; return m; }
#ifdef X86
PRIMITIVE uint32_t bits_equal(vec a, vec b) { return X86(movemask)((vec)equal(a, b)); }
#else
PRIMITIVE uint32_t bits_equal(vec a, vec b) { uint32_t m = 0; EACH_LANE m |= (a[i] == b[i]) << i; return m; }
#endif
#endif

PRIMITIVE mask lanes_of(uint64_t bits) {
    mask powers = {0};
    _Pragma("GCC unroll 16") EACH_LANE powers[i] = 1 << i;
    return (mask)(((lane)bits & powers) != 0);
}

/* Vectors of bytes that hold four bits each. */
#ifdef __aarch64__
#include <arm_neon.h>
#endif

typedef uint8_t nibbles __attribute__((vector_size(VECTOR_BYTES)));

PRIMITIVE nibbles splat_nibble(uint8_t x) { return x + (nibbles){0}; }
PRIMITIVE nibbles load_nibbles(const uint8_t *p) { nibbles v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE void store_nibbles(uint8_t *p, nibbles v) { memcpy(p, &v, sizeof v); }
PRIMITIVE nibbles splat_lane(const void *p) { lane x; memcpy(&x, p, sizeof x); return (nibbles)(x - (mask){0}); }

/* In each lane, the sum of its bytes. The constant's low bits take an integer as it is. */
PRIMITIVE vec sum_bytes(nibbles v) {
    const lane low_bytes = (lane)0x00ff00ff00ff00ff;
    mask sums = ((mask)v & low_bytes) + ((mask)v >> 8 & low_bytes);
    for (int shift = 16; shift < REAL_BITS; shift *= 2) sums += sums >> shift;
    vec constant = splat(1ULL << MANTISSA_BITS);
    return (vec)((sums & 0xffff) | (mask)constant) - constant;
}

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

PRIMITIVE ivec interleave_ints(ivec a, ivec b, int first) { PICK(ivec, a, b, i % 2 * INT_LANES + first + i / 2); }

/* Transpose a square of INT_LANES vectors in place. */
PRIMITIVE void transpose_ints(ivec *square) {
    TRANSPOSE(ivec, INT_LANES, interleave_ints, square[i], square[i] = v[i]);
}
