"""Rows of +1 and -1 as bits, whose dot products are counts of the bits that differ."""

from libc.stdint cimport int8_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.vectors cimport ceil_div, real, specialized_void

cdef extern from * nogil:
    int count_ones "__builtin_popcountll" (uint64_t word)


cdef inline Py_ssize_t count_words(Py_ssize_t n_signs) noexcept nogil:
    return ceil_div(n_signs, 64)


cdef inline void pack_signs(uint64_t* words, const int8_t* signs, Py_ssize_t n) noexcept nogil:
    """One bit for each sign, in whatever order is quickest."""
    cdef Py_ssize_t i, k
    cdef uint64_t word, eight
    for i in range(n // 64):
        word = 0
        for k in range(8):
            memcpy(&eight, signs + 64 * i + 8 * k, 8)
            word |= (eight & 0x8080808080808080ULL) >> k
        words[i] = word
    if n % 64:
        word = 0
        for k in range(n - n % 64, n):
            word = 2 * word + (signs[k] < 0)
        words[n // 64] = word


cdef inline specialized_void _some_products(
    real* products, const uint64_t* state, const uint64_t* patterns, int count, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t[4] differing
    cdef Py_ssize_t q, k, n_words = count_words(n)
    for q in range(count):
        differing[q] = 0
    for k in range(n_words):
        for q in range(count):
            differing[q] += count_ones(state[k] ^ patterns[q * n_words + k])
    for q in range(count):
        products[q] = n - 2 * differing[q]


cdef inline void sign_products(
    real* products, const uint64_t* state, const uint64_t* patterns, Py_ssize_t n_patterns,
    Py_ssize_t n,
) noexcept nogil:
    """The dot product of a packed state of n signs with each packed pattern."""
    cdef Py_ssize_t q, n_fours = n_patterns - n_patterns % 4
    for q in range(0, n_fours, 4):
        _some_products(products + q, state, patterns + q * count_words(n), 4, n)
    for q in range(n_fours, n_patterns):
        _some_products(products + q, state, patterns + q * count_words(n), 1, n)
