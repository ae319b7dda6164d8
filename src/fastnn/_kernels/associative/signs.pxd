"""Exact products with rows of +1 and -1. As bits, their dot products count the bits that differ."""

from libc.stdint cimport int8_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix
from fastnn._kernels.common.views cimport at
from fastnn._kernels.primitives.integers cimport count_bits
from fastnn._kernels.primitives.vectors cimport ceil_div, real, specialized_void


cdef inline Py_ssize_t count_words(Py_ssize_t n_signs) noexcept nogil:
    return ceil_div(n_signs, 64)


cdef inline uint64_t bit_of(Py_ssize_t i) noexcept nogil:
    """The bit of a word that is set if sign i of its 64 is -1."""
    return 0x80ULL << 8 * (i % 8) >> i // 8


cdef inline void pack_strip(
    uint64_t* words, Py_ssize_t word_step, const int8_t* signs, Py_ssize_t step, Py_ssize_t rows,
    Py_ssize_t width,
) noexcept nogil:
    """A word for each row, from up to 64 signs."""
    cdef Py_ssize_t row, k, count, n_whole
    cdef uint64_t word, eight, few = 0, tops = 0x8080808080808080ULL
    for row in range(rows if width == 64 else 0):
        word = 0
        for k in range(8):
            memcpy(&eight, signs + row * step + 8 * k, 8)
            word |= (eight & tops) >> k
        words[row * word_step] = word
    # Short rows take turns, eight signs at a time. Only the last may not be read past their ends.
    for k in range(ceil_div(width % 64, 8)):
        count = min(width - 8 * k, 8)
        n_whole = max(rows - ceil_div(8 - count, step), 0)
        for row in range(rows):
            if row < n_whole:
                memcpy(&eight, signs + row * step + 8 * k, 8)
            else:
                eight = (<uint64_t*>memcpy(&few, signs + row * step + 8 * k, count))[0]
            word = words[row * word_step] if k else 0
            words[row * word_step] = word | (eight & tops >> 64 - 8 * count) >> k


cdef inline void pack_rows(
    uint64_t* words, const int8_t* signs, Py_ssize_t rows, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t row, n_words = count_words(n)
    for row in range(rows if n >= 64 else 0):
        pack_strip(words + row * n_words, 1, signs + row * n, 64, n // 64, 64)
    if n % 64:
        pack_strip(words + n // 64, n_words, signs + n - n % 64, n, rows, n % 64)


cdef inline pack(const int8_t[:, ::1] signs):
    import numpy as np
    packed = np.empty((signs.shape[0], count_words(signs.shape[1])), np.uint64)
    pack_rows(<uint64_t*>data_of(packed), &signs[0, 0], signs.shape[0], signs.shape[1])
    return packed


cdef inline specialized_void _some_products(
    real* products, const uint64_t* state, const uint64_t* patterns, int count, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t[4] differing
    cdef Py_ssize_t q, k, n_words = count_words(n)
    for q in range(count):
        differing[q] = count_bits(state[0] ^ patterns[q * n_words])
    for k in range(1, n_words):
        for q in range(count):
            differing[q] += count_bits(state[k] ^ patterns[q * n_words + k])
    for q in range(count):
        products[q] = n - 2 * differing[q]


cdef inline void sign_products(
    Matrix out, const uint64_t* states, const uint64_t* patterns, Py_ssize_t n
) noexcept nogil:
    """out = states patterns', for packed rows of n signs."""
    cdef Py_ssize_t row, q, n_words = count_words(n), n_fours = out.columns // 4 * 4
    for row in range(out.rows if n_fours else 0):
        for q in range(0, n_fours, 4):
            _some_products(at(out, row, q), states + row * n_words, patterns + q * n_words, 4, n)
    for q in range(n_fours, out.columns):
        for row in range(out.rows):
            _some_products(at(out, row, q), states + row * n_words, patterns + q * n_words, 1, n)
