"""The sums of the rows that each unit won, added in the order of the rows."""

from libc.stdint cimport int32_t

from fastnn._kernels.competitive.distances cimport Rows, prefetch_row, view_rows
from fastnn._kernels.primitives.vectors cimport real
from fastnn._kernels.team cimport Worker, chunk_start, interrupted

cdef enum:
    BATCH = 512  # rows whose winners are sifted at a time


cdef struct Sums:
    Rows rows
    const int32_t* units
    const real* weights
    double* totals
    Py_ssize_t n_units, n_columns, n_bands, n_groups
    bint gaps


cdef inline void sum_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Sums s = (<Sums*>job)[0]
    cdef Py_ssize_t band = chunk // s.n_groups, group = chunk % s.n_groups
    cdef int32_t low = chunk_start(group, s.n_groups, s.n_units)
    cdef int32_t high = chunk_start(group + 1, s.n_groups, s.n_units)
    cdef Py_ssize_t first = chunk_start(band, s.n_bands, s.rows.count)
    cdef Py_ssize_t end = chunk_start(band + 1, s.n_bands, s.rows.count)
    cdef Py_ssize_t[BATCH] mine
    cdef Py_ssize_t i, row, count
    while first < end and not interrupted(worker):
        count = 0
        for row in range(first, min(first + BATCH, end)):
            mine[count] = row
            count += (low <= s.units[row]) & (s.units[row] < high)
        for i in range(count):
            if s.n_groups > 1:
                prefetch_row(&s.rows, mine[min(i + 4, count - 1)])
            row = mine[i]
            add_row(
                s.totals + (band * s.n_units + s.units[row]) * s.n_columns,
                view_rows(&s.rows, row, 1, <real*>worker.scratch),
                s.weights[row] if s.weights else 1, s.rows.width, s.gaps,
            )
        first += BATCH


cdef inline void add_row(
    double* total, const real* x, double weight, Py_ssize_t width, bint gaps
) noexcept nogil:
    cdef Py_ssize_t j
    if gaps:
        for j in range(width):
            total[j] += weight * (x[j] if x[j] == x[j] else 0)
            total[width + j] += weight if x[j] == x[j] else 0
    else:
        for j in range(width):
            total[j] += weight * x[j]
        total[width] += weight
