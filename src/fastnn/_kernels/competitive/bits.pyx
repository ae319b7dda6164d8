"""Binary patterns, 64 to a word: the Hamming network's search, and ART1.

The matching is meant for the float64 build.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.competitive.distances cimport aligned
from fastnn._kernels.competitive.least cimport Least, Match, consider, first_least, none_yet
from fastnn._kernels.competitive.overlaps cimport (
    Patterns, count_lanes, count_ones, find_overlaps, set_pattern,
)
from fastnn._kernels.primitives.integers cimport bits_equal, count_bits
from fastnn._kernels.primitives.vectors cimport (
    LANES, VECTOR_BYTES, ceil_div, less, load, real, real_dtype, splat, vabs, vec, where,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    CHUNK_VALUES = 32768
    CHUNK_COST = 200000
    LONGEST_RUN = 4096
    FEW_WORDS = 40  # of all the prototypes, which are then compared word by word
    BLOCK = 16  # rows that are matched while a vector of prototypes is in the cache


cdef struct Packing:
    const void* X
    uint64_t* words
    Py_ssize_t n_rows, width, n_words, chunk_rows
    bint booleans, not_zero_or_one, not_a_sign


def pack(const real[:, ::1] X, Team team not None):
    """Rows of words with a bit set for each 1, and whether X is all 0 and 1, or all -1 and 1."""
    return pack_rows(&X[0, 0], X.shape[0], X.shape[1], False, team)


def pack_booleans(const uint8_t[:, ::1] X, Team team not None):
    """Rows of words with a bit set for each byte that is not 0."""
    return pack_rows(&X[0, 0], X.shape[0], X.shape[1], True, team)[0]


cdef tuple pack_rows(const void* X, Py_ssize_t n_rows, Py_ssize_t width, bint booleans, Team team):
    words = np.empty((n_rows, ceil_div(width, 64)), np.uint64)
    cdef uint64_t[:, ::1] view = words
    cdef Packing p = Packing(
        X, &view[0, 0], n_rows, width, view.shape[1], ceil_div(CHUNK_VALUES, width), booleans, 0, 0
    )
    with nogil:
        team.run(
            pack_chunk, &p, ceil_div(n_rows, p.chunk_rows), 8.0 * n_rows * (width + 8),
            p.chunk_rows * width // 8 + 24,
        )
    return words, not (p.not_zero_or_one and p.not_a_sign)


cdef void pack_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """The chunk's values become one string of bits, which is then cut into rows."""
    cdef Packing p = (<Packing*>job)[0]
    cdef Py_ssize_t row, word, first = chunk * p.chunk_rows
    cdef Py_ssize_t n_rows = min(p.chunk_rows, p.n_rows - first)
    cdef uint64_t* string = <uint64_t*>worker.scratch
    cdef uint64_t* out = p.words + first * p.n_words
    cdef size_t place
    cdef uint64_t kept
    if p.booleans:
        pack_bytes(<uint8_t*>string, <const uint8_t*>p.X + first * p.width, n_rows * p.width)
    else:
        pack_values(<Packing*>job, string, <const real*>p.X + first * p.width, n_rows * p.width)
    for word in range(p.n_words):
        kept = <uint64_t>-1 >> max(64 * word + 64 - p.width, 0)
        for row in range(n_rows):
            place = row * p.width + 64 * word
            out[row * p.n_words + word] = kept & (
                string[place // 64] >> place % 64 | string[place // 64 + 1] << 1 << ~place % 64
            )


cdef inline void pack_bytes(uint8_t* out, const uint8_t* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    cdef uint64_t eight, sevens = 0x7F7F7F7F7F7F7F7FULL
    for j in range(n // 8):
        memcpy(&eight, x + 8 * j, 8)
        # Each byte's top bit says whether it is 0, and the product gathers those bits.
        out[j] = (((eight & sevens) + sevens | eight) & ~sevens) * 0x2040810204081ULL >> 56
    out[n // 8] = 0
    for j in range(n // 8 * 8, n):
        out[j // 8] |= (x[j] != 0) << j % 8


cdef inline void pack_values(Packing* p, uint64_t* out, const real* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t word, j
    cdef unsigned int ones, every = (1U << LANES) - 1, zero_or_one = every, signs = every
    cdef uint64_t bits
    cdef real[64] last
    cdef vec values
    for word in range(ceil_div(n, 64)):
        if 64 * word + 64 > n:
            for j in range(64):
                last[j] = x[j] if j < n % 64 else 1
            x = last
        bits = 0
        for j in range(64 // LANES):
            values = load(x + j * LANES)
            ones = bits_equal(values, splat(1))
            zero_or_one &= ones | bits_equal(values, splat(0))
            signs &= bits_equal(vabs(values), splat(1))
            bits |= <uint64_t>ones << j * LANES
        out[word], x = bits, x + 64
    if zero_or_one != every:
        p.not_zero_or_one = True
    if signs != every:
        p.not_a_sign = True


cdef struct Matching:
    Patterns patterns
    const uint64_t* rows
    const uint64_t* prototypes
    Py_ssize_t n_rows, chunk_rows
    int32_t* units
    int32_t* distances  # NULL for ART1, which has the rest
    double vigilance, zeta


cdef tuple lay_out(Patterns* p, const uint64_t[:, ::1] prototypes, Py_ssize_t n_units):
    """The first `n_units` prototypes, with room for the others. Returns the memory's owners."""
    cdef Py_ssize_t unit, n_words = prototypes.shape[1], lanes = count_lanes(len(prototypes))
    cdef uint8_t[::1] table = np.zeros(16 * n_words * lanes + VECTOR_BYTES, np.uint8)
    cdef real[::1] sizes = np.full(lanes, INFINITY, real_dtype())
    p[0] = Patterns(<uint8_t*>aligned(&table[0]), &sizes[0], n_units, n_words, 0)
    for unit in range(n_units):
        set_pattern(p, unit, &prototypes[unit, 0])
    return table, sizes


cdef int match(Matching* m, const uint64_t* rows, Py_ssize_t n_rows, Team team) except -1 nogil:
    cdef Py_ssize_t lanes = count_lanes(m.patterns.count)
    cdef Py_ssize_t row_cost = 4 * (lanes + 1) * (m.patterns.n_words + 2)
    m.rows, m.n_rows, m.chunk_rows = rows, n_rows, BLOCK * ceil_div(CHUNK_COST, BLOCK * row_cost)
    return team.run(
        match_chunk, m, ceil_div(n_rows, m.chunk_rows), <double>n_rows * row_cost,
        BLOCK * lanes * sizeof(real),
    )


def nearest(const uint64_t[:, ::1] rows, const uint64_t[:, ::1] prototypes, Team team not None):
    """Each row's nearest prototype, the lowest on a tie, and the Hamming distance to it."""
    found = np.empty((2, len(rows)), np.int32)
    cdef int32_t[:, ::1] view = found
    cdef Matching m
    m.units, m.distances, m.prototypes = &view[0, 0], &view[1, 0], &prototypes[0, 0]
    _owners = lay_out(&m.patterns, prototypes, len(prototypes))
    with nogil:
        match(&m, &rows[0, 0], rows.shape[0], team)
    return tuple(found)


def resonate(
    const uint64_t[:, ::1] rows, const uint64_t[:, ::1] prototypes, double vigilance, double zeta,
    Team team not None,
):
    """Each row's category under ART1, or -1 if it is empty or passes no vigilance test."""
    units = np.empty(len(rows), np.int32)
    cdef int32_t[::1] view = units
    cdef Matching m
    m.units, m.distances, m.vigilance, m.zeta = &view[0], NULL, vigilance, zeta
    _owners = lay_out(&m.patterns, prototypes, len(prototypes))
    with nogil:
        match(&m, &rows[0, 0], rows.shape[0], team)
    return units


cdef void match_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Matching m = (<Matching*>job)[0]
    cdef Py_ssize_t row, size, n = m.patterns.n_words, lanes = count_lanes(m.patterns.count)
    cdef Py_ssize_t end = min((chunk + 1) * m.chunk_rows, m.n_rows)
    cdef real* overlaps
    cdef Match found
    if m.distances and m.patterns.count * n <= FEW_WORDS:
        compare_words(&m, chunk * m.chunk_rows, end)
        return
    for row in range(chunk * m.chunk_rows, end):
        overlaps = <real*>worker.scratch + row % BLOCK * lanes
        if row % BLOCK == 0:
            find_overlaps(
                &m.patterns, m.rows + row * n, min(end - row, <Py_ssize_t>BLOCK), overlaps
            )
        size = count_ones(m.rows + row * n, n)
        if m.distances:
            found = closest(&m.patterns, overlaps)
            m.units[row], m.distances[row] = found.unit, size + <Py_ssize_t>found.measure
        else:
            m.units[row] = category(&m, size, overlaps)


cdef inline void compare_words(const Matching* m, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """The distances' place first holds a key, with the unit in its low bits."""
    cdef Py_ssize_t row, j, n = m.patterns.n_words
    cdef int32_t unit, key
    cdef int32_t* keys = m.distances
    for row in range(first, end):
        keys[row] = INT32_MAX
    for unit in range(m.patterns.count):
        for row in range(first, end):
            key = unit
            for j in range(n):
                key += 64 * count_bits(m.rows[row * n + j] ^ m.prototypes[unit * n + j])
            keys[row] = min(keys[row], key)
    for row in range(first, end):
        m.units[row], keys[row] = keys[row] & 63, keys[row] >> 6


cdef inline Match closest(const Patterns* p, const real* overlaps) noexcept nogil:
    """Its measure is the distance, less the row's ones."""
    cdef Py_ssize_t unit = 0
    cdef Least least = none_yet()
    while unit < p.count:
        consider(&least, load(p.sizes + unit) - splat(2) * load(overlaps + unit), unit)
        unit += LANES
    return first_least(least, p.count)


cdef inline Py_ssize_t category(
    const Matching* m, Py_ssize_t size, const real* overlaps
) noexcept nogil:
    cdef Py_ssize_t unit = 0
    cdef Least least = none_yet()
    cdef vec cost, shared
    if not size or not m.patterns.count:
        return -1
    cdef Py_ssize_t needed = <Py_ssize_t>(m.vigilance * size)
    needed += <double>needed / size < m.vigilance
    while unit < m.patterns.count:
        shared = load(overlaps + unit)
        cost = -shared / (splat(m.zeta - 1) + load(m.patterns.sizes + unit))
        consider(&least, where(less(shared, splat(needed)), splat(INFINITY), cost), unit)
        unit += LANES
    cdef Match found = first_least(least, m.patterns.count)
    return found.unit if found.measure < INFINITY else -1


def learn_categories(
    const uint64_t[:, ::1] rows, uint64_t[:, ::1] prototypes, Py_ssize_t n_units, double vigilance,
    double zeta, Team team not None,
):
    """ART1's fast learning. The first `n_units` prototypes are in use, and the others are room.

    Returns how many are in use afterwards, and how many rows changed one. Few do, so the rows are
    matched in runs, of which the part after a change is matched again.
    """
    cdef int32_t[LONGEST_RUN] units
    cdef Matching m
    cdef Py_ssize_t i, row = 0, run = 1, n_changes = 0
    m.units, m.distances, m.vigilance, m.zeta = units, NULL, vigilance, zeta
    _owners = lay_out(&m.patterns, prototypes, n_units)
    with nogil:
        while row < rows.shape[0]:
            match(&m, &rows[row, 0], min(run, rows.shape[0] - row), team)
            run = min(run + ceil_div(run, 2), <Py_ssize_t>LONGEST_RUN)
            for i in range(m.n_rows):
                row += 1
                if learn(
                    &m.patterns, &prototypes[0, 0], prototypes.shape[0], &rows[row - 1, 0], units[i]
                ):
                    n_changes, run = n_changes + 1, i // 2 + 1
                    break
    return m.patterns.count, n_changes


cdef inline bint learn(
    Patterns* p, uint64_t* prototypes, Py_ssize_t room, const uint64_t* row, Py_ssize_t unit
) noexcept nogil:
    """Returns whether the row changed or made a prototype."""
    cdef Py_ssize_t j, n = p.n_words
    cdef uint64_t changed = 0
    if unit >= 0:
        for j in range(n):
            changed |= prototypes[unit * n + j] & ~row[j]
        for j in range(n if changed else 0):
            prototypes[unit * n + j] &= row[j]
    elif p.count < room and count_ones(row, n):
        unit, p.count, changed = p.count, p.count + 1, 1
        memcpy(prototypes + unit * n, row, n * sizeof(uint64_t))
    if changed:
        set_pattern(p, unit, prototypes + unit * n)
    return changed != 0
