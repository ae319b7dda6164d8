"""The step of batch training. It is built in float64 only, whatever the prototypes hold.

A neighbourhood is a sum of terms, each a function of the columns apart times one of the rows
apart, so a term smooths the two axes in turn. The Gaussian has one term, or on a hexagonal grid one
for even and one for odd rows apart. The bubble has one for each number of rows apart.
"""

import numpy as np

from libc.math cimport exp
from libc.string cimport memset

from fastnn._kernels.common.products cimport Matrix, matrix, multiply_add
from fastnn._kernels.competitive.competition cimport (
    GAUSSIAN, Neighborhood, make_neighborhood, wrapped,
)
from fastnn._kernels.primitives.vectors cimport add_scaled, ceil_div, copy_vector, optional, real
from fastnn._kernels.team cimport Team, Worker, interrupted

ctypedef fused value:
    float
    double

cdef enum:
    SLAB = 32  # columns of sums and counts that are smoothed together


cdef struct Smoothing:
    Neighborhood neighborhood
    const real* totals
    const real* offset
    const real* factor
    const char* before
    char* after
    Py_ssize_t n_units, width, n_totals, slab_width, itemsize
    double square
    bint gaps


def smoothed_means(
    const real[:, ::1] totals, prototypes, const real[::1] offset, const real[::1] factor,
    neighborhood, double radius, Team team not None,
):
    """Each unit's mean of the rows, weighted by the neighbourhood of their winners.

    `totals` are those of winners.pyx, and the means leave the space by `offset` and `factor`,
    which may be None. Where no weight reaches a unit, it keeps its value in `prototypes`.
    """
    means = np.empty_like(prototypes)
    cdef const unsigned char[:, ::1] before = prototypes.view(np.uint8)
    cdef unsigned char[:, ::1] after = means.view(np.uint8)
    cdef Py_ssize_t n_units = len(totals), width = prototypes.shape[1]
    cdef bint gaps = totals.shape[1] > width + 2
    cdef Smoothing job
    job.neighborhood, job.square = make_neighborhood(neighborhood), min(max(radius, 1e-6), 1e9) ** 2
    job.totals, job.offset, job.factor = &totals[0, 0], optional(offset), optional(factor)
    job.before, job.after = <const char*>&before[0, 0], <char*>&after[0, 0]
    job.width, job.n_totals, job.itemsize = width, totals.shape[1], prototypes.itemsize
    job.n_units, job.gaps, job.slab_width = n_units, gaps, SLAB // 2 if gaps else SLAB - 1
    cdef Py_ssize_t sides = job.neighborhood.n_rows + job.neighborhood.n_columns
    with nogil:
        team.run(
            smooth_slab, &job, ceil_div(width, job.slab_width),
            4.0 * n_units * width * (8 + sides * (job.neighborhood.neighbor_rate > 0)),
            (3 * n_units * SLAB + 2 * sides) * sizeof(real),
        )
    return means


cdef void smooth_slab(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Smoothing* job = <Smoothing*>argument
    cdef Py_ssize_t unit, first = chunk * job.slab_width, n_units = job.n_units
    cdef Py_ssize_t n = min(job.slab_width, job.width - first), n_counts = n if job.gaps else 1
    cdef Py_ssize_t step = job.n_totals
    cdef const real* sums = job.totals + first
    cdef const real* counts = job.totals + job.width + job.gaps * first
    cdef real* own = <real*>worker.scratch
    cdef real* smoothed = own + n_units * SLAB
    if job.neighborhood.neighbor_rate:
        for unit in range(n_units):
            copy_vector(own + unit * (n + n_counts), sums + unit * step, n)
            copy_vector(own + unit * (n + n_counts) + n, counts + unit * step, n_counts)
        sums, counts, step = smoothed, smoothed + n, n + n_counts
        add_scaled(smoothed, own, -job.neighborhood.neighbor_rate, own, n_units * step)
        add_neighbors(job, smoothed, own, step, smoothed + n_units * SLAB, worker)
    for unit in range(n_units):
        if job.itemsize == 4:
            divide(job, <float*>job.after, sums, counts, unit * job.width + first, first, n)
        else:
            divide(job, <double*>job.after, sums, counts, unit * job.width + first, first, n)
        sums, counts = sums + step, counts + step


cdef void add_neighbors(
    const Smoothing* job, real* out, const real* own, Py_ssize_t step, real* lines, Worker* worker
) noexcept nogil:
    cdef Neighborhood n = job.neighborhood
    cdef Py_ssize_t rows = n.n_rows, columns = n.n_columns, line = columns * step
    cdef Py_ssize_t i, start, parity, term, n_parities = 1 if n.row_spacing_squared == 1 else 2
    cdef Py_ssize_t n_terms = n_parities if n.kind == GAUSSIAN else rows
    # Weights by the steps from a unit to a source, which may be negative.
    cdef real* across = lines + rows * line + columns - 1
    cdef real* down = across + columns + rows - 1
    cdef double apart, rise
    for term in range(min(n_terms, rows)):
        rise = 0 if n.kind == GAUSSIAN else n.row_spacing_squared * wrapped(term, n.row_period)
        if not weight(job, rise) or interrupted(worker):
            continue
        memset(lines, 0, rows * line * sizeof(real))
        for parity in range(n_parities):
            for i in range(1 - columns, columns):
                apart = i + (parity - 0.5) * (term % n_parities)
                across[i] = weight(job, wrapped(apart, n.column_period) + rise)
            for i in range(ceil_div(rows - parity, n_parities)):
                start = (parity + i * n_parities) * line
                multiply_add(
                    matrix(lines + start, columns, step),
                    Matrix(across, columns, columns, -1, 1), matrix(own + start, columns, step),
                )
        if n.kind == GAUSSIAN:
            for i in range(1 - rows, rows):
                apart = n.row_spacing_squared * wrapped(i, n.row_period)
                down[i] = n.neighbor_rate * weight(job, apart) * ((i + term) % n_terms == 0)
            multiply_add(
                matrix(out, rows, line), Matrix(down, rows, rows, -1, 1), matrix(lines, rows, line)
            )
        else:
            add_scaled(out, out, n.neighbor_rate, lines + term * line, (rows - term) * line)
            if term:
                start = term * line
                add_scaled(out + start, out + start, n.neighbor_rate, lines, (rows - term) * line)


cdef inline double weight(const Smoothing* job, double apart) noexcept nogil:
    if job.neighborhood.kind != GAUSSIAN:
        return apart < 1.000001 * job.square
    # Cut where a product of two could become denormal.
    return exp(-apart / (2 * job.square)) if apart < 460 * job.square else 0


cdef inline void divide(
    const Smoothing* job, value* means, const real* sums, const real* counts, Py_ssize_t start,
    Py_ssize_t first, Py_ssize_t n,
) noexcept nogil:
    """n means, which go to `start` and are those of the columns from `first` on."""
    cdef Py_ssize_t j
    cdef real count, mean
    cdef value kept
    cdef bint gaps = job.gaps
    cdef const real* factor = job.factor
    cdef const real* offset = job.offset
    cdef const value* before = <const value*>job.before + start
    for j in range(n):
        count, kept = counts[j] if gaps else counts[0], before[j]
        mean = sums[j] / count
        mean = mean / factor[first + j] + offset[first + j] if factor else mean
        means[start + j] = <value>mean if count else kept
