"""Storing patterns of +1 and -1 in a Hopfield network."""

import numpy as np

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t

from fastnn._kernels.primitives.vectors cimport VECTOR_BYTES, add_scaled, ceil_div, dot, real
from fastnn._kernels.team cimport Team, Worker, interrupted

cdef extern from "integers.h" nogil:
    ctypedef unsigned int nibbles
    nibbles splat_nibble(uint8_t x)
    nibbles load_nibbles(const uint8_t* p)
    void store_nibbles(uint8_t* p, nibbles v)
    nibbles count_bits(nibbles v)

ctypedef fused whole:
    int8_t
    int16_t
    int32_t

cdef enum:
    BAND = 64  # rows of the matrix in a chunk
    RUN = 63  # nibbles whose counts can be added up in a byte


cdef struct Hebb:
    const int8_t* patterns
    uint8_t* codes  # [panel][group][neuron of the panel]: a neuron's bits in four patterns
    char* sums
    Py_ssize_t n_patterns, n_neurons, n_groups, itemsize
    bint overflowed


cdef inline Py_ssize_t panel_width() noexcept nogil:
    return 4 * VECTOR_BYTES


def hebb_sums(const int8_t[:, ::1] patterns, sums, Team team not None):
    """sums = P'P with a zero diagonal. Gives up and returns False if its integers are too narrow.

    An entry is the number of patterns, less twice the number in which its two neurons differ.
    """
    cdef Py_ssize_t n = patterns.shape[1], n_groups = ceil_div(patterns.shape[0], 4)
    cdef Py_ssize_t n_panels = ceil_div(n, panel_width())
    cdef uint8_t[::1] codes = np.zeros(n_panels * n_groups * panel_width() + 63, np.uint8)
    cdef uint8_t[:, ::1] raw = sums.view(np.uint8)
    cdef Hebb job = Hebb(
        &patterns[0, 0], &codes[-<size_t>&codes[0] & 63], <char*>&raw[0, 0],
        patterns.shape[0], n, n_groups, sums.itemsize, False,
    )
    with nogil:
        team.run(encode_panel, &job, n_panels, 2.0 * n * job.n_patterns, 0)
        team.run(sum_band, &job, ceil_div(n, BAND), (8.0 + n_groups / 2.0) * n * n, 0)
    return not job.overflowed


cdef void encode_panel(void* argument, Py_ssize_t panel, Worker* worker) noexcept nogil:
    cdef Hebb job = (<Hebb*>argument)[0]
    cdef Py_ssize_t q, j, first = panel * panel_width()
    cdef uint8_t* codes
    cdef const int8_t* signs
    for q in range(job.n_patterns):
        codes = job.codes + (panel * job.n_groups + q // 4) * panel_width()
        signs = job.patterns + q * job.n_neurons + first
        for j in range(min(panel_width(), job.n_neurons - first)):
            codes[j] = 2 * codes[j] + (signs[j] < 0)


cdef void sum_band(void* argument, Py_ssize_t band, Worker* worker) noexcept nogil:
    cdef Hebb* job = <Hebb*>argument
    cdef Py_ssize_t i, panel, first, count, n = job.n_neurons
    cdef int32_t[256] sums
    cdef char* out
    cdef bint fits
    for panel in range(ceil_div(n, panel_width())):
        if job.overflowed or (panel % 4 == 3 and interrupted(worker)):
            return
        first = panel * panel_width()
        count = min(panel_width(), n - first)
        for i in range(band * BAND, min((band + 1) * BAND, n)):
            sum_panel_row(job, i, panel, sums)
            if first <= i < first + count:
                sums[i - first] = 0
            out = job.sums + (i * n + first) * job.itemsize
            if job.itemsize == 1:
                fits = narrow(<int8_t*>out, sums, count)
            elif job.itemsize == 2:
                fits = narrow(<int16_t*>out, sums, count)
            else:
                fits = narrow(<int32_t*>out, sums, count)
            if not fits:
                job.overflowed = True


cdef inline void sum_panel_row(
    const Hebb* job, Py_ssize_t i, Py_ssize_t panel, int32_t* sums
) noexcept nogil:
    cdef Py_ssize_t run, group, j, width = panel_width()
    cdef const uint8_t* own = job.codes + i // width * job.n_groups * width + i % width
    cdef const uint8_t* others = job.codes + panel * job.n_groups * width
    cdef nibbles[4] counts
    cdef nibbles code
    cdef uint8_t[256] differing
    for j in range(width):
        sums[j] = job.n_patterns
    for run in range(ceil_div(job.n_groups, RUN)):
        for j in range(4):
            counts[j] = splat_nibble(0)
        for group in range(run * RUN, min((run + 1) * RUN, job.n_groups)):
            code = splat_nibble(own[group * width])
            for j in range(4):
                counts[j] += count_bits(
                    code ^ load_nibbles(others + group * width + j * VECTOR_BYTES)
                )
        for j in range(4):
            store_nibbles(differing + j * VECTOR_BYTES, counts[j])
        for j in range(width):
            sums[j] -= 2 * differing[j]


cdef inline bint narrow(whole* out, const int32_t* values, Py_ssize_t n) noexcept nogil:
    """Copy the values, and say whether they fit."""
    cdef int32_t lost = 0
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = <whole>values[j]
        lost |= values[j] ^ <whole>values[j]
    return lost == 0


def storkey_terms(
    const real[:, ::1] patterns, real[:, ::1] terms, real[::1] diagonal, Team team not None
):
    """The vectors v of Storkey's rule, W <- (1 + 2/n) W + p v' + v p' off the diagonal.

    v = (p/2 - W p)/n. `terms` comes in holding W p for the weights before the first pattern; what
    the patterns add to that is found from their own p and v, without forming W. `diagonal` is
    what W has gathered there, and is updated: it is part of `terms`, but must not count.
    """
    cdef Py_ssize_t t, s, i, n = patterns.shape[1]
    cdef real growth = 1 + 2.0 / n, grown = 1, factor
    cdef const real* p
    cdef real* v
    for t in range(patterns.shape[0]):
        p, v = &patterns[t, 0], &terms[t, 0]
        for i in range(n):
            v[i] = grown * v[i] - diagonal[i] * p[i]
        factor = 1
        for s in range(t - 1, -1, -1):
            add_scaled(v, v, factor * dot(&terms[s, 0], p, n), &patterns[s, 0], n)
            add_scaled(v, v, factor * dot(&patterns[s, 0], p, n), &terms[s, 0], n)
            factor *= growth
        for i in range(n):
            v[i] = (p[i] / 2 - v[i]) / n
            diagonal[i] = growth * diagonal[i] + 2 * p[i] * v[i]
        grown *= growth
