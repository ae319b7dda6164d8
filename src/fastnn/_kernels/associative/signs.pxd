"""Exact products with rows of +1 and -1. As bits, their dot products count the bits that differ."""

from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix
from fastnn._kernels.common.views cimport at
from fastnn._kernels.primitives.integers cimport (
    INT_LANES, count_bits, isplat, isplat_pair, ivec, pair_products,
)
from fastnn._kernels.primitives.vectors cimport ceil_div, prefetch, real, specialized_void
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    PANEL_WIDTH = 128
    PANEL_PAIRS = 64
    TILE_ROWS = 5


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
    cdef uint64_t word, eight, tops = 0x8080808080808080ULL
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
                eight = _first_few(signs + row * step + 8 * k, count)
            word = words[row * word_step] if k else 0
            words[row * word_step] = word | (eight & tops >> 64 - 8 * count) >> k


cdef inline uint64_t _first_few(const int8_t* signs, Py_ssize_t count) noexcept nogil:
    cdef uint64_t eight = 0
    memcpy(&eight, signs, count)
    return eight


cdef inline void pack_rows(
    uint64_t* words, const int8_t* signs, Py_ssize_t rows, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t row, n_words = count_words(n)
    for row in range(rows if n >= 64 else 0):
        pack_strip(words + row * n_words, 1, signs + row * n, 64, n // 64, 64)
    if n % 64:
        pack_strip(words + n // 64, n_words, signs + n - n % 64, n, rows, n % 64)


cdef struct Packing:
    uint64_t* words
    const int8_t* signs
    Py_ssize_t n_rows, n, n_chunks


cdef inline pack(const int8_t[:, ::1] signs, Team team):
    import numpy as np
    packed = np.empty((signs.shape[0], count_words(signs.shape[1])), np.uint64)
    cdef Packing job = Packing(
        <uint64_t*>data_of(packed), &signs[0, 0], signs.shape[0], signs.shape[1],
        min(signs.shape[0], ceil_div(signs.shape[0] * signs.shape[1], 100_000)),
    )
    with nogil:
        team.run(_pack_chunk, &job, job.n_chunks, job.n_rows * (job.n + 100.0), 0)
    return packed


cdef inline void _pack_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Packing job = (<Packing*>argument)[0]
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.n_rows)
    cdef Py_ssize_t rows = chunk_start(chunk + 1, job.n_chunks, job.n_rows) - first
    pack_rows(job.words + first * count_words(job.n), job.signs + first * job.n, rows, job.n)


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


cdef inline void add_combinations(
    Matrix out, const int16_t* factors, const int8_t* signs, Py_ssize_t n_rows, Py_ssize_t step,
    int32_t* panel, Worker* worker,
) noexcept nogil:
    """out += factors signs, two rows of signs at a time, which is twice as fast as in reals.

    Rows of `factors` are padded with a zero to whole pairs, and those of `out` to 64 values.
    """
    cdef Py_ssize_t top, strip, pair, row, j, left, width, depth
    cdef Py_ssize_t n = out.columns, n_pairs = ceil_div(n_rows, 2)
    cdef const int8_t* low
    cdef const int8_t* high
    for top in range(ceil_div(n_pairs, PANEL_PAIRS)):
        if top and interrupted(worker):
            return
        depth = min(<Py_ssize_t>PANEL_PAIRS, n_pairs - top * PANEL_PAIRS)
        for strip in range(ceil_div(n, PANEL_WIDTH)):
            left = strip * PANEL_WIDTH
            width = min(<Py_ssize_t>PANEL_WIDTH, n - left)
            for pair in range(depth):
                row = 2 * (top * PANEL_PAIRS + pair)
                low = signs + row * step + left
                high = signs + min(row + 1, n_rows - 1) * step + left
                for j in range(2):
                    prefetch(low + PANEL_WIDTH + 64 * j)
                    prefetch(high + PANEL_WIDTH + 64 * j)
                for j in range(width):
                    panel[pair * PANEL_WIDTH + j] = <uint16_t>low[j] + 65536 * high[j]
            for row in range(ceil_div(out.rows, TILE_ROWS)):
                for j in range(ceil_div(width, 2 * INT_LANES)):
                    _add_tile(
                        out.data + row * TILE_ROWS * out.row_step + left + 2 * INT_LANES * j,
                        out.row_step, min(<Py_ssize_t>TILE_ROWS, out.rows - row * TILE_ROWS),
                        factors + 2 * (row * TILE_ROWS * n_pairs + top * PANEL_PAIRS), 2 * n_pairs,
                        panel + 2 * INT_LANES * j, depth,
                    )


cdef inline specialized_void _add_tile(
    real* out, Py_ssize_t out_step, Py_ssize_t height, const int16_t* factors,
    Py_ssize_t factor_step, const int32_t* panel, Py_ssize_t depth,
) noexcept nogil:
    cdef ivec[TILE_ROWS][2] sums
    cdef int32_t[TILE_ROWS][32] totals
    cdef ivec pair
    cdef Py_ssize_t i, j, k
    for i in range(TILE_ROWS):
        sums[i][0] = sums[i][1] = isplat(0)
    for k in range(depth):
        for i in range(TILE_ROWS):
            pair = isplat_pair(factors + min(i, height - 1) * factor_step + 2 * k)
            for j in range(2):
                sums[i][j] += pair_products(pair, (<const ivec*>(panel + k * PANEL_WIDTH))[j])
    for i in range(TILE_ROWS):
        for j in range(2):
            pair = sums[i][j]
            memcpy(&totals[i][j * INT_LANES], &pair, sizeof(ivec))
    for i in range(height):
        for j in range(2 * INT_LANES):
            out[i * out_step + j] += totals[i][j]
