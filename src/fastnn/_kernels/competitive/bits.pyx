"""Binary patterns, 64 to a word: the Hamming network's search, and ART1.

The matching is meant for the float64 build.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.competitive.distances cimport aligned
from fastnn._kernels.competitive.least cimport Least, Match, consider, first_least, none_yet
from fastnn._kernels.primitives.integers cimport bits_equal, count_bits
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, less, load, padded, real, real_dtype, splat, vabs, vec, where,
)
from fastnn._kernels.team cimport Team, Worker

cdef extern from "integers.h" nogil:
    ctypedef unsigned int nibbles
    nibbles splat_nibble(uint8_t x)
    nibbles splat_lane(const void* p)
    nibbles load_nibbles(const uint8_t* p)
    nibbles count_nibbles "count_bits"(nibbles v)
    vec sum_bytes(nibbles v)

cdef enum:
    CHUNK_VALUES = 32768
    CHUNK_COST = 200000
    LONGEST_RUN = 4096
    RUN = 31  # bytes whose counts of ones can be added up in a byte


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
    real* panels  # the prototypes' bits, across the lanes
    real* sizes  # the ones in each; infinity in the spare lanes
    const uint64_t* rows
    Py_ssize_t n_units, n_words, n_parts, n_rows, chunk_rows
    int32_t* units
    int32_t* distances  # NULL for ART1, which has the rest
    double vigilance, zeta


cdef tuple lay_out(Matching* m, const uint64_t[:, ::1] prototypes, Py_ssize_t n_units):
    """The first `n_units` prototypes, with room for the others. Returns the memory's owners."""
    cdef Py_ssize_t unit, lanes = padded(len(prototypes))
    m.n_units, m.n_words = n_units, prototypes.shape[1]
    m.n_parts = 8 * m.n_words // sizeof(real)
    cdef real[::1] panels = np.zeros(m.n_parts * lanes + LANES, real_dtype())
    cdef real[::1] sizes = np.full(lanes, INFINITY, real_dtype())
    m.panels, m.sizes = <real*>aligned(&panels[0]), &sizes[0]
    for unit in range(n_units):
        set_pattern(m, unit, &prototypes[unit, 0])
    return panels, sizes


cdef inline void set_pattern(Matching* m, Py_ssize_t unit, const uint64_t* w) noexcept nogil:
    cdef real* out = m.panels + unit // LANES * LANES * m.n_parts + unit % LANES
    cdef Py_ssize_t j
    for j in range(m.n_parts):
        memcpy(out + j * LANES, <const real*>w + j, sizeof(real))
    m.sizes[unit] = count_ones(w, m.n_words)


cdef inline Py_ssize_t count_ones(const uint64_t* row, Py_ssize_t n_words) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(n_words):
        count += count_bits(row[j])
    return count


cdef int match(Matching* m, const uint64_t* rows, Py_ssize_t n_rows, Team team) except -1 nogil:
    cdef Py_ssize_t row_cost = 4 * (m.n_units + 16) * (m.n_words + 2)
    m.rows, m.n_rows, m.chunk_rows = rows, n_rows, ceil_div(CHUNK_COST, row_cost)
    return team.run(match_chunk, m, ceil_div(n_rows, m.chunk_rows), <double>n_rows * row_cost, 0)


def nearest(const uint64_t[:, ::1] rows, const uint64_t[:, ::1] prototypes, Team team not None):
    """Each row's nearest prototype, the lowest on a tie, and the Hamming distance to it."""
    found = np.empty((2, len(rows)), np.int32)
    cdef int32_t[:, ::1] view = found
    cdef Matching m
    m.units, m.distances = &view[0, 0], &view[1, 0]
    _owners = lay_out(&m, prototypes, len(prototypes))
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
    _owners = lay_out(&m, prototypes, len(prototypes))
    with nogil:
        match(&m, &rows[0, 0], rows.shape[0], team)
    return units


cdef void match_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Matching m = (<Matching*>job)[0]
    cdef Py_ssize_t row, size
    cdef const uint64_t* x
    cdef Match found
    for row in range(chunk * m.chunk_rows, min((chunk + 1) * m.chunk_rows, m.n_rows)):
        x = m.rows + row * m.n_words
        size = count_ones(x, m.n_words)
        if m.distances:
            found = closest(&m, x)
            m.units[row], m.distances[row] = found.unit, size + <Py_ssize_t>found.measure
        else:
            m.units[row] = category(&m, x, size) if size and m.n_units else -1


cdef inline vec overlaps(const Matching* m, const uint64_t* x, Py_ssize_t first) noexcept nogil:
    """The ones that a row shares with each prototype of a panel."""
    cdef const real* panel = m.panels + first * m.n_parts
    cdef Py_ssize_t j, start = 0
    cdef nibbles both, counts
    cdef vec total = splat(0)
    while start < m.n_parts:
        counts = splat_nibble(0)
        for j in range(start, min(start + RUN, m.n_parts)):
            both = splat_lane(<const real*>x + j) & load_nibbles(<uint8_t*>(panel + j * LANES))
            counts += count_nibbles(both & 15) + count_nibbles(both >> 4)
        total += sum_bytes(counts)
        start += RUN
    return total


cdef inline Match closest(const Matching* m, const uint64_t* x) noexcept nogil:
    """Its measure is the distance, less the row's ones."""
    cdef Py_ssize_t unit = 0
    cdef Least least = none_yet()
    while unit < m.n_units:
        consider(&least, load(m.sizes + unit) - splat(2) * overlaps(m, x, unit), unit)
        unit += LANES
    return first_least(least, m.n_units)


cdef inline Py_ssize_t category(
    const Matching* m, const uint64_t* x, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t unit = 0, needed = <Py_ssize_t>(m.vigilance * size)
    cdef Least least = none_yet()
    cdef vec cost, shared
    needed += <double>needed / size < m.vigilance
    while unit < m.n_units:
        shared = overlaps(m, x, unit)
        cost = -shared / (splat(m.zeta - 1) + load(m.sizes + unit))
        consider(&least, where(less(shared, splat(needed)), splat(INFINITY), cost), unit)
        unit += LANES
    cdef Match found = first_least(least, m.n_units)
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
    _owners = lay_out(&m, prototypes, n_units)
    with nogil:
        while row < rows.shape[0]:
            match(&m, &rows[row, 0], min(run, rows.shape[0] - row), team)
            run = min(run + ceil_div(run, 2), <Py_ssize_t>LONGEST_RUN)
            for i in range(m.n_rows):
                row += 1
                if learn(&m, &prototypes[0, 0], prototypes.shape[0], &rows[row - 1, 0], units[i]):
                    n_changes, run = n_changes + 1, i // 2 + 1
                    break
    return m.n_units, n_changes


cdef inline bint learn(
    Matching* m, uint64_t* prototypes, Py_ssize_t room, const uint64_t* row, Py_ssize_t unit
) noexcept nogil:
    """Returns whether the row changed or made a prototype."""
    cdef Py_ssize_t j, n = m.n_words
    cdef uint64_t changed = 0
    if unit >= 0:
        for j in range(n):
            changed |= prototypes[unit * n + j] & ~row[j]
        for j in range(n if changed else 0):
            prototypes[unit * n + j] &= row[j]
    elif m.n_units < room and count_ones(row, n):
        unit, m.n_units, changed = m.n_units, m.n_units + 1, 1
        memcpy(prototypes + unit * n, row, n * sizeof(uint64_t))
    if changed:
        set_pattern(m, unit, prototypes + unit * n)
    return changed != 0
