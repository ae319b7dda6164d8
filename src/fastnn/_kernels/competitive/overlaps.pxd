"""How many ones binary rows share with each prototype.

The prototypes lie across the bytes of a vector, four bits to a byte, which one shuffle counts.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from fastnn._kernels.primitives.integers cimport count_bits
from fastnn._kernels.primitives.vectors cimport VECTOR_BYTES, ceil_div, real

cdef extern from "integers.h" nogil:
    ctypedef unsigned int nibbles
    nibbles splat_nibble(uint8_t x)
    nibbles load_nibbles(const uint8_t* p)
    void store_nibbles(uint8_t* p, nibbles v)
    nibbles count_nibbles "count_bits"(nibbles v)

cdef enum:
    RUN = 31  # bytes whose counts can be added up in a byte


cdef struct Patterns:
    uint8_t* table  # for each VECTOR_BYTES prototypes, one vector for every four bits
    real* sizes  # the ones in each; infinity in the spare lanes
    Py_ssize_t count, n_words
    Py_ssize_t n_bytes  # of a row, after which no prototype has a one


cdef inline Py_ssize_t count_lanes(Py_ssize_t n_patterns) noexcept nogil:
    return ceil_div(n_patterns, VECTOR_BYTES) * VECTOR_BYTES


cdef inline Py_ssize_t count_ones(const uint64_t* row, Py_ssize_t n_words) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(n_words):
        count += count_bits(row[j])
    return count


cdef inline void set_pattern(Patterns* p, Py_ssize_t unit, const uint64_t* w) noexcept nogil:
    cdef Py_ssize_t j, lane = unit % VECTOR_BYTES
    cdef uint8_t* out = p.table + (unit - lane) * 16 * p.n_words + lane
    for j in range(16 * p.n_words):
        out[j * VECTOR_BYTES] = w[j // 16] >> 4 * (j % 16) & 15
    for j in range(p.n_bytes, 8 * p.n_words):
        p.n_bytes = j + 1 if (<const uint8_t*>w)[j] else p.n_bytes
    p.sizes[unit] = count_ones(w, p.n_words)


cdef inline void find_overlaps(
    const Patterns* p, const uint64_t* rows, Py_ssize_t n_rows, real* overlaps
) noexcept nogil:
    """For each row, `count_lanes` of them."""
    cdef Py_ssize_t row, first = 0, n = p.n_words, lanes = count_lanes(p.count)
    while first < lanes:
        for row in range(n_rows):
            _overlap(
                overlaps + row * lanes + first, <const uint8_t*>(rows + row * n),
                p.table + first * 16 * n, p.n_bytes,
            )
        first += VECTOR_BYTES


cdef inline void _overlap(
    real* out, const uint8_t* x, const uint8_t* table, Py_ssize_t n_bytes
) noexcept nogil:
    cdef int32_t[64] totals
    cdef uint8_t[64] counts
    cdef nibbles low, high
    cdef Py_ssize_t i, j, start = 0
    for i in range(VECTOR_BYTES):
        totals[i] = 0
    while start < n_bytes:
        low = high = splat_nibble(0)
        for j in range(start, min(start + RUN, n_bytes)):
            low += count_nibbles(splat_nibble(x[j]) & load_nibbles(table))
            high += count_nibbles(splat_nibble(x[j] >> 4) & load_nibbles(table + VECTOR_BYTES))
            table += 2 * VECTOR_BYTES
        store_nibbles(counts, low + high)
        for i in range(VECTOR_BYTES):
            totals[i] += counts[i]
        start += RUN
    for i in range(VECTOR_BYTES):
        out[i] = totals[i]
