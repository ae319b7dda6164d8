"""Integer vectors, and the bit masks that comparisons give. Cython takes `ivec` for an int."""

from libc.stdint cimport int16_t, int32_t, uint32_t, uint64_t

from fastnn._kernels.primitives.vectors cimport mask, real, vec


cdef extern from "integers.h" nogil:
    ctypedef int ivec

    enum:
        INT_LANES

    ivec isplat(int32_t x)
    ivec isplat_pair(const int16_t* p)
    void store_rounded(int16_t* p, vec v)
    ivec pair_products(ivec a, ivec b)  # in each lane, the inner product of the two pairs
    ivec imin(ivec a, ivec b)
    void transpose_ints(ivec* square)
    real vleast(vec v)
    uint32_t bits_below(ivec a, ivec b)  # bit i is set if a < b in lane i
    uint32_t bits_equal(vec a, vec b)
    mask lanes_of(uint64_t bits)  # lane i is chosen if bit i is set

    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    int count_bits "__builtin_popcountll"(uint64_t bits)
