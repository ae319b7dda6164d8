"""Winner-take-all on CSR rows, by the expansion |x|^2 - 2 x.w + |w|^2 over their entries.

`entries` are (starts, columns, values), in the space.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastnn._kernels.competitive.distances cimport DOT, first_least
from fastnn._kernels.primitives.vectors cimport (
    LANES, load, padded, real, real_dtype, specialized_void, splat, store, vec, vmax,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start

cdef enum:
    CHUNK_COST = 1000000


cdef struct Search:
    const Py_ssize_t* starts
    const Py_ssize_t* columns
    const real* values
    const real* table  # a row for each column, with one entry for each unit
    const real* squares
    int32_t* units
    real* measures
    Py_ssize_t n_rows, n_units, lanes, k, n_chunks
    int metric


def nearest(entries, int metric, const real[:, ::1] prototypes, int k, Team team not None):
    """The k nearest units of each row and their measures, or for k = 0 the measures to all."""
    cdef const Py_ssize_t[::1] starts = entries[0], columns = entries[1]
    cdef const real[::1] values = entries[2]
    cdef Py_ssize_t n_rows = len(starts) - 1, n_units = len(prototypes), lanes = padded(n_units)
    transposed = np.zeros((prototypes.shape[1] + 1, lanes), real_dtype())
    transposed[1:, :n_units] = np.transpose(prototypes)
    transposed[0, :n_units] = np.einsum("ij,ij->i", prototypes, prototypes)
    units = np.empty((n_rows, max(k, 1)), np.int32)
    measures = np.empty((n_rows, k or n_units), real_dtype())
    cdef real[:, ::1] table = transposed, measure_view = measures
    cdef int32_t[:, ::1] unit_view = units
    cdef double cost = 4.0 * (starts[n_rows] - starts[0] + 8 * n_rows) * (lanes + 16)
    cdef Py_ssize_t n_chunks = min(1 + <Py_ssize_t>(cost / CHUNK_COST), n_rows)
    cdef Search search = Search(
        &starts[0], &columns[0], &values[0], &table[1, 0], &table[0, 0], &unit_view[0, 0],
        &measure_view[0, 0], n_rows, n_units, lanes, k, n_chunks, metric,
    )
    with nogil:
        team.run(search_chunk, &search, n_chunks, cost, lanes * sizeof(real))
    return units[:, :k], measures


cdef void search_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Search s = (<Search*>job)[0]
    cdef real* found = <real*>worker.scratch
    cdef Py_ssize_t row, i, unit
    for row in range(
        chunk_start(chunk, s.n_chunks, s.n_rows), chunk_start(chunk + 1, s.n_chunks, s.n_rows)
    ):
        unit = 0
        while unit + 4 * LANES <= s.lanes:
            measure_units(&s, row, unit, 4, found)
            unit += 4 * LANES
        while unit < s.lanes:
            measure_units(&s, row, unit, 1, found)
            unit += LANES
        if not s.k:
            memcpy(s.measures + row * s.n_units, found, s.n_units * sizeof(real))
        for unit in range(s.n_units, s.lanes):
            found[unit] = INFINITY
        for i in range(row * s.k, (row + 1) * s.k):
            s.units[i] = unit = first_least(found, s.n_units)
            s.measures[i], found[unit] = found[unit], INFINITY


cdef inline specialized_void measure_units(
    const Search* s, Py_ssize_t row, Py_ssize_t unit, int n_vectors, real* out
) noexcept nogil:
    cdef vec[4] sums
    cdef vec x, own = splat(0)
    cdef Py_ssize_t j
    cdef int v
    for v in range(n_vectors):
        sums[v] = splat(0)
    for j in range(s.starts[row], s.starts[row + 1]):
        x = splat(s.values[j])
        own += x * x
        for v in range(n_vectors):
            sums[v] -= x * load(s.table + s.columns[j] * s.lanes + unit + v * LANES)
    for v in range(n_vectors):
        if s.metric != DOT:
            sums[v] = vmax(sums[v] + sums[v] + load(s.squares + unit + v * LANES) + own, splat(0))
        store(out + unit + v * LANES, sums[v])
