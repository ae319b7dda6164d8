"""Binary patterns, 64 to a word: the Hamming network's search, and ART1."""

import numpy as np

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.primitives.integers cimport bits_equal, count_bits
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, load_upto, real, splat, vec
from fastnn._kernels.team cimport Team, Worker, interrupted

cdef enum:
    CHUNK_WORDS = 32768


cdef struct Packing:
    const real* X
    uint64_t* words
    Py_ssize_t n_rows, width, n_words, chunk_rows
    bint zeros, minus_ones, others


def pack(const real[:, ::1] X, Team team not None):
    """Rows of words with a bit set for each 1, and whether X is all 0 and 1, or all -1 and 1."""
    words = np.empty((X.shape[0], ceil_div(X.shape[1], 64)), np.uint64)
    cdef uint64_t[:, ::1] view = words
    cdef Packing p = Packing(
        &X[0, 0], &view[0, 0], X.shape[0], X.shape[1], view.shape[1],
        ceil_div(CHUNK_WORDS, X.shape[1]), False, False, False,
    )
    with nogil:
        team.run(pack_chunk, &p, ceil_div(p.n_rows, p.chunk_rows), 8.0 * p.n_rows * p.width, 0)
    return words, not (p.others or (p.zeros and p.minus_ones))


cdef void pack_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Packing* p = <Packing*>job
    cdef Py_ssize_t row, word, j, width = p.width
    cdef unsigned int real_lanes, ones, zeros, minus_ones, any_zero = 0, any_minus = 0, others = 0
    cdef uint64_t bits
    cdef vec x
    for row in range(chunk * p.chunk_rows, min((chunk + 1) * p.chunk_rows, p.n_rows)):
        for word in range(p.n_words):
            bits, j = 0, 64 * word
            while j < min(64 * word + 64, width):
                x = load_upto(p.X + row * width + j, width - j)
                real_lanes = (1U << min(width - j, <Py_ssize_t>LANES)) - 1
                ones, minus_ones = bits_equal(x, splat(1)), bits_equal(x, splat(-1))
                zeros = bits_equal(x, splat(0)) & real_lanes
                any_zero, any_minus = any_zero | zeros, any_minus | minus_ones
                others |= real_lanes ^ (ones | zeros | minus_ones)
                bits |= <uint64_t>ones << j % 64
                j += LANES
            p.words[row * p.n_words + word] = bits
    if any_zero:
        p.zeros = True
    if any_minus:
        p.minus_ones = True
    if others:
        p.others = True


cdef struct Matching:
    const uint64_t* rows
    uint64_t* prototypes
    Py_ssize_t n_rows, n_units, n_words, chunk_rows
    int32_t* units
    int32_t* counts
    # ART1's
    double vigilance, zeta
    const Py_ssize_t* order
    Py_ssize_t most_units, n_changes


cdef Matching make_matching(
    const uint64_t[:, ::1] rows, const uint64_t[:, ::1] prototypes, int32_t[::1] units
) except *:
    return Matching(
        &rows[0, 0], <uint64_t*>&prototypes[0, 0], len(rows), len(prototypes), rows.shape[1],
        4 * ceil_div(CHUNK_WORDS, 4 * len(prototypes) * rows.shape[1] + 4), &units[0], NULL,
        0, 0, NULL, 0, 0,
    )


cdef inline double matching_cost(const Matching* m) noexcept nogil:
    return 10.0 * m.n_rows * m.n_units * (m.n_words + 2)


def nearest(const uint64_t[:, ::1] rows, const uint64_t[:, ::1] prototypes, Team team not None):
    """Each row's nearest prototype, the lowest on a tie, and the Hamming distance to it."""
    units, distances = np.empty((2, len(rows)), np.int32)
    cdef int32_t[::1] view = distances
    cdef Matching m = make_matching(rows, prototypes, units)
    m.counts = &view[0]
    with nogil:
        team.run(nearest_chunk, &m, ceil_div(m.n_rows, m.chunk_rows), matching_cost(&m), 0)
    return units, distances


cdef void nearest_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Matching m = (<Matching*>job)[0]
    cdef Py_ssize_t row, unit, j, n = m.n_words, end = min((chunk + 1) * m.chunk_rows, m.n_rows)
    cdef (const uint64_t*)[4] rows
    cdef uint64_t[4] distances, best  # the best has the distance in its high half, and the unit
    cdef int i
    for row in range(chunk * m.chunk_rows, end, 4):
        for i in range(4):
            rows[i], best[i] = m.rows + min(row + i, end - 1) * n, <uint64_t>-1
        for unit in range(m.n_units):
            for i in range(4):
                distances[i] = 0
            for j in range(n):
                for i in range(4):
                    distances[i] += count_bits(rows[i][j] ^ m.prototypes[unit * n + j])
            for i in range(4):
                best[i] = min(best[i], distances[i] << 32 | <uint64_t>unit)
        for i in range(min(end - row, 4)):
            m.units[row + i], m.counts[row + i] = best[i] & 0xffffffffU, best[i] >> 32


def resonate(
    const uint64_t[:, ::1] rows, const uint64_t[:, ::1] prototypes, double vigilance, double zeta,
    Team team not None,
):
    """Each row's category under ART1, or -1 if it is empty or passes no vigilance test."""
    units = np.empty(len(rows), np.int32)
    cdef Matching m = make_matching(rows, prototypes, units)
    m.vigilance, m.zeta = vigilance, zeta
    with nogil:
        team.run(resonate_chunk, &m, ceil_div(m.n_rows, m.chunk_rows), matching_cost(&m), 0)
    return units


cdef void resonate_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Matching* m = <Matching*>job
    cdef Py_ssize_t row
    for row in range(chunk * m.chunk_rows, min((chunk + 1) * m.chunk_rows, m.n_rows)):
        m.units[row] = category(m, m.rows + row * m.n_words)


cdef inline Py_ssize_t overlap(const uint64_t* a, const uint64_t* b, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(n):
        count += count_bits(a[j] & b[j])
    return count


cdef inline Py_ssize_t category(const Matching* m, const uint64_t* row) noexcept nogil:
    cdef Py_ssize_t unit, shared, n = m.n_words, size = overlap(row, row, n), chosen = -1
    cdef Py_ssize_t needed = <Py_ssize_t>(m.vigilance * size)
    cdef const uint64_t* w
    cdef double choice, best = -1
    if not size:
        return -1
    needed += <double>needed / size < m.vigilance
    for unit in range(m.n_units):
        w = m.prototypes + unit * n
        shared = overlap(row, w, n)
        if shared >= needed:
            choice = shared / (m.zeta - 1 + overlap(w, w, n))
            if choice > best:
                chosen, best = unit, choice
    return chosen


def learn_categories(
    const uint64_t[:, ::1] rows, const Py_ssize_t[::1] order, uint64_t[:, ::1] prototypes,
    Py_ssize_t n_units, double vigilance, double zeta, Team team not None,
):
    """ART1's fast learning. The first `n_units` prototypes are in use, and the others are room.

    Returns how many are in use afterwards, and how many rows changed one.
    """
    cdef Matching m = make_matching(rows, prototypes, np.empty(1, np.int32))
    m.vigilance, m.zeta, m.order, m.n_rows = vigilance, zeta, &order[0], len(order)
    m.n_units, m.most_units = n_units, len(prototypes)
    with nogil:
        team.run(learn_in_order, &m, 1, 0, 0)
    return m.n_units, m.n_changes


cdef void learn_in_order(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Matching* m = <Matching*>job
    cdef Py_ssize_t step, unit, j, n = m.n_words
    cdef const uint64_t* row
    cdef uint64_t* w
    cdef uint64_t lost
    for step in range(m.n_rows):
        if step % 32 == 0 and interrupted(worker):
            return
        row = m.rows + m.order[step] * n
        unit = category(m, row)
        if unit >= 0:
            w, lost = m.prototypes + unit * n, 0
            for j in range(n):
                lost |= w[j] & ~row[j]
                w[j] &= row[j]
            m.n_changes += lost != 0
        elif m.n_units < m.most_units and overlap(row, row, n):
            memcpy(m.prototypes + m.n_units * n, row, n * sizeof(uint64_t))
            m.n_units += 1
            m.n_changes += 1
