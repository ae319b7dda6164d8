"""Exact products with rows of +1 and -1. As bits, their dot products count the bits that differ."""

from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix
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


cdef inline void pack_signs(uint64_t* words, const int8_t* signs, Py_ssize_t n) noexcept nogil:
    """One bit for each sign, in whatever order is quickest; the last few take the lowest bits."""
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
        for k in range(n // 64 * 8, n // 8):
            memcpy(&eight, signs + 8 * k, 8)
            word = word << 8 | (eight & 0x8080808080808080ULL) * 0x0002040810204081ULL >> 56
        for k in range(n - n % 8, n):
            word = 2 * word + (signs[k] < 0)
        words[n // 64] = word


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
        team.run(_pack_rows, &job, job.n_chunks, job.n_rows * (job.n + 100.0), 0)
    return packed


cdef inline void _pack_rows(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Packing job = (<Packing*>argument)[0]
    cdef Py_ssize_t row
    for row in range(
        chunk_start(chunk, job.n_chunks, job.n_rows),
        chunk_start(chunk + 1, job.n_chunks, job.n_rows),
    ):
        pack_signs(job.words + row * count_words(job.n), job.signs + row * job.n, job.n)


cdef inline specialized_void _some_products(
    real* products, const uint64_t* state, const uint64_t* patterns, int count, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t[4] differing
    cdef Py_ssize_t q, k, n_words = count_words(n)
    for q in range(count):
        differing[q] = 0
    for k in range(n_words):
        for q in range(count):
            differing[q] += count_bits(state[k] ^ patterns[q * n_words + k])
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
