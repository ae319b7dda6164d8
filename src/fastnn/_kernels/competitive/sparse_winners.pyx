"""Winner-take-all on CSR rows, by the expansion |x|^2 - 2 x.w + |w|^2 over their entries.

`entries` are (starts, columns, values), in the space. It is built in float64 only.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastnn._kernels.competitive.distances cimport DOT, aligned
from fastnn._kernels.competitive.entries cimport (
    Entries, add_products, lay_out_columns, make_entries, row_square,
)
from fastnn._kernels.competitive.search cimport take_least
from fastnn._kernels.primitives.vectors cimport (
    LANES, dot, load, optional, padded, real, real_dtype, splat, store, vec, vmax,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start

cdef enum:
    CHUNK_COST = 1000000
    N_GROUPS = 8


cdef struct Search:
    Entries rows
    const real* prototypes
    real* table  # a row for each column, with one entry for each unit
    real* squares
    Py_ssize_t n_units, lanes, width, n_chunks
    int metric, k
    int32_t* units
    real* measures
    float* singles  # instead of `measures`
    const real* weights
    real* totals


def nearest(entries, int metric, const real[:, ::1] prototypes, int k, Team team not None):
    """The k (1 or 2) nearest units of each row, and their measures."""
    shape = len(entries[0]) - 1, k
    units, measures = np.empty(shape, np.int32), np.empty(shape, real_dtype())
    cdef int32_t[:, ::1] unit_view = units
    cdef real[:, ::1] measure_view = measures
    cdef Search s
    s.k, s.units, s.measures = k, &unit_view[0, 0], &measure_view[0, 0]
    search_rows(&s, entries, metric, prototypes, team)
    return units, measures


def all_measures(entries, int metric, const real[:, ::1] prototypes, dtype, Team team not None):
    """The measure between every row and every prototype, in float32 or float64."""
    measures = np.empty((len(entries[0]) - 1, len(prototypes)), dtype)
    cdef unsigned char[:, ::1] view = measures.view(np.uint8)
    cdef Search s
    s.k, s.measures = 0, <real*>&view[0, 0]
    s.singles = <float*>&view[0, 0] if measures.itemsize == 4 else NULL
    search_rows(&s, entries, metric, prototypes, team)
    return measures


cdef int search_rows(
    Search* s, entries, int metric, const real[:, ::1] prototypes, Team team
) except -1:
    s.rows, s.metric, s.prototypes = make_entries(entries), metric, &prototypes[0, 0]
    s.n_units, s.width, s.lanes = len(prototypes), prototypes.shape[1], padded(len(prototypes))
    cdef real[::1] memory = np.empty((s.width + 1) * s.lanes + LANES, real_dtype())
    s.squares = <real*>aligned(&memory[0])
    s.table = s.squares + s.lanes
    cdef Py_ssize_t n_entries = s.rows.starts[s.rows.count]
    cdef double cost = 4.0 * (n_entries + 8 * s.rows.count) * (s.lanes + 16)
    s.n_chunks = min(1 + <Py_ssize_t>(cost / CHUNK_COST), s.rows.count)
    with nogil:
        team.run(prepare_units, s, s.lanes // LANES, 24.0 * s.lanes * s.width, 0)
        return team.run(search_chunk, s, s.n_chunks, cost, s.lanes * sizeof(real))


cdef void prepare_units(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Search* s = <Search*>job
    cdef Py_ssize_t unit, first = chunk * LANES
    cdef const real* w
    lay_out_columns(s.table, s.prototypes, s.n_units, s.width, first)
    for unit in range(first, first + LANES):
        w = s.prototypes + unit * s.width
        s.squares[unit] = INFINITY if unit >= s.n_units else (s.metric != DOT) * dot(w, w, s.width)


cdef void search_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Search s = (<Search*>job)[0]
    cdef real* found = <real*>worker.scratch
    cdef Py_ssize_t row, unit
    cdef real factor = -1 if s.metric == DOT else -2
    cdef vec own
    for row in range(
        chunk_start(chunk, s.n_chunks, s.rows.count),
        chunk_start(chunk + 1, s.n_chunks, s.rows.count),
    ):
        add_products(found, s.squares, factor, &s.rows, row, s.table, s.lanes)
        if s.metric != DOT:
            own, unit = splat(row_square(&s.rows, row)), 0
            while unit < s.lanes:
                store(found + unit, vmax(splat(0), load(found + unit) + own))
                unit += LANES
        if s.k:
            take_least(found, s.n_units, s.k, s.units + row * s.k, s.measures + row * s.k)
        elif s.singles:
            for unit in range(s.n_units):
                s.singles[row * s.n_units + unit] = found[unit]
        else:
            for unit in range(s.n_units):
                s.measures[row * s.n_units + unit] = found[unit]


def totals(
    entries, int metric, const real[:, ::1] prototypes, const real[::1] weights, Team team not None
):
    """For each unit: the weighted sum of the rows that it wins, their weight and their measure."""
    cdef int32_t[:, ::1] units
    cdef real[:, ::1] measures
    units, measures = nearest(entries, metric, prototypes, 1, team)
    table = np.empty((len(prototypes), prototypes.shape[1] + 2), real_dtype())
    cdef real[:, ::1] view = table
    cdef Search s
    s.rows, s.n_units, s.width = make_entries(entries), len(prototypes), prototypes.shape[1]
    s.units, s.measures, s.weights = &units[0, 0], &measures[0, 0], optional(weights)
    s.totals = &view[0, 0]
    cdef double cost = 50.0 * s.rows.starts[s.rows.count] + 16.0 * s.n_units * s.width
    with nogil:
        team.run(sum_group, &s, N_GROUPS, cost, 0)
    return table


cdef void sum_group(void* job, Py_ssize_t group, Worker* worker) noexcept nogil:
    cdef Search s = (<Search*>job)[0]
    cdef Py_ssize_t row, j, step = s.width + 2, low = chunk_start(group, N_GROUPS, s.n_units)
    cdef size_t n_units = chunk_start(group + 1, N_GROUPS, s.n_units) - low
    cdef real* total
    cdef real weight
    memset(s.totals + low * step, 0, n_units * step * sizeof(real))
    for row in range(s.rows.count):
        if <size_t>(s.units[row] - low) < n_units:
            total, weight = s.totals + s.units[row] * step, s.weights[row] if s.weights else 1
            for j in range(s.rows.starts[row], s.rows.starts[row + 1]):
                total[s.rows.columns[j]] += weight * s.rows.values[j]
            total[s.width] += weight
            total[s.width + 1] += weight * s.measures[row]
