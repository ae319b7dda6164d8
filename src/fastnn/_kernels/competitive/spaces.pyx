"""Single passes that take rows into a `space` (see distances.pxd), and results out of it."""

import numpy as np

from libc.stdint cimport int32_t

from fastnn._kernels.competitive.distances cimport (
    COSINE, DOT, EUCLIDEAN, Rows, copy_row, make_rows, measure,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, equal, load_upto, real, real_dtype, splat, store_upto, vec, vsqrt, vsum, where,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    CHUNK_VALUES = 32768
    COST_PER_VALUE = 16


cdef struct Copy:
    Rows rows
    real* out
    Py_ssize_t chunk_rows
    const real* fillers
    const int32_t* units


cdef int copy_rows(Copy job, Team team) except -1:
    job.chunk_rows = ceil_div(CHUNK_VALUES, job.rows.width)
    with nogil:
        return team.run(
            copy_chunk, &job, ceil_div(job.rows.count, job.chunk_rows),
            COST_PER_VALUE * job.rows.count * (job.rows.width + 4), 0,
        )


def enter(const real[:, ::1] X, space, Team team not None):
    """The rows in the space."""
    entered = np.empty((X.shape[0], X.shape[1]), real_dtype())
    cdef real[:, ::1] out = entered
    copy_rows(Copy(make_rows(X, space), &out[0, 0], 0, NULL, NULL), team)
    return entered


def fill_gaps(
    const real[:, ::1] X, const real[:, ::1] fillers, const int32_t[::1] units, Team team not None
):
    """A copy of X with each NaN taken from `fillers[units]`."""
    filled = np.empty((X.shape[0], X.shape[1]), real_dtype())
    cdef real[:, ::1] out = filled
    cdef Rows rows = make_rows(X, (EUCLIDEAN, None, None))
    copy_rows(Copy(rows, &out[0, 0], 0, &fillers[0, 0], &units[0]), team)
    return filled


cdef void copy_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Copy job = (<Copy*>argument)[0]
    cdef Py_ssize_t row, n = job.rows.width
    cdef const real* x
    cdef real* out
    for row in range(chunk * job.chunk_rows, min((chunk + 1) * job.chunk_rows, job.rows.count)):
        out, x = job.out + row * n, job.rows.data + row * n
        if job.fillers:
            fill(out, x, job.fillers + job.units[row] * n, n)
        else:
            copy_row(&job.rows, row, out)


cdef inline void fill(real* out, const real* x, const real* filler, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef vec part
    while j < n:
        part = load_upto(x + j, n - j)
        store_upto(out + j, where(equal(part, part), part, load_upto(filler + j, n - j)), n - j)
        j += LANES


def measure_edges(
    const real[:, ::1] points, int metric, const Py_ssize_t[:, ::1] edges, Team team not None
):
    """The measure between the two points that each column of `edges` names."""
    measures = np.empty(edges.shape[1], real_dtype())
    cdef real[::1] out = measures
    cdef Py_ssize_t i, width = points.shape[1]
    for i in range(len(out)):
        out[i] = measure(&points[edges[0, i], 0], &points[edges[1, i], 0], width, metric)
    return measures


cdef struct Conversion:
    real* measures
    Py_ssize_t size
    int metric
    real shrink
    bint finite


def to_distances(real[::1] measures, space, Team team not None):
    """Turn measures into distances in the data's units, in place. False if one overflows."""
    cdef Conversion job = Conversion(&measures[0], len(measures), space[0], 1 / space[3], True)
    with nogil:
        team.run(
            convert_chunk, &job, ceil_div(job.size, CHUNK_VALUES), COST_PER_VALUE * job.size, 0
        )
    return job.finite


cdef void convert_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Conversion job = (<Conversion*>argument)[0]
    cdef Py_ssize_t i = chunk * CHUNK_VALUES, end = min(i + CHUNK_VALUES, job.size)
    cdef vec x, zeros = splat(0)
    cdef vec second = splat(job.shrink if job.metric == DOT else 0.5 if job.metric == COSINE else 1)
    while i < end:
        x = load_upto(job.measures + i, end - i)
        x = (vsqrt(x) if job.metric == EUCLIDEAN else x) * splat(job.shrink) * second
        store_upto(job.measures + i, x, end - i)
        zeros += x * splat(0)
        i += LANES
    if vsum(zeros) != 0:
        (<Conversion*>argument).finite = False
