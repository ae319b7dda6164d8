"""The matrix of the normal equations. It is meant for the float64 build, whatever X holds."""

import numpy as np

from libc.math cimport sqrt

from fastnn._kernels.common.products cimport Matrix, multiply_add
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, optional, padded, real, real_dtype
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

ctypedef fused value:
    float
    double

cdef enum:
    BLOCK = 96
    BAND = 96
    MOST_SUMS = 16


cdef struct Moments:
    const char* X
    const real* offset
    const real* factor
    const real* targets
    const real* sample_weight
    real* partial
    real bias_input
    Py_ssize_t n_rows, n_features, n_targets, size, itemsize, n_chunks


def moments(
    inputs, const real[:, ::1] targets, const real[::1] sample_weight, Team team not None
):
    """The sum of weight v v' over the rows, with v = ((x - offset) factor, bias_input, t)."""
    X, offset_array, factor_array, bias_input = inputs
    cdef const unsigned char[:, ::1] raw = X.view(np.uint8)
    cdef const real[::1] offset = offset_array, factor = factor_array
    cdef Py_ssize_t n_rows = raw.shape[0], size = offset.shape[0] + 1 + targets.shape[1]
    cdef Py_ssize_t n_chunks = min(
        2 * ceil_div(n_rows, 16 * size), ceil_div(n_rows, BLOCK), <Py_ssize_t>MOST_SUMS
    )
    sums = np.zeros((n_chunks, size, size), real_dtype())
    cdef real[:, :, ::1] partial = sums
    cdef Moments job = Moments(
        <const char*>&raw[0, 0], &offset[0], &factor[0], &targets[0, 0], optional(sample_weight),
        &partial[0, 0, 0], bias_input, n_rows, offset.shape[0], targets.shape[1], size, X.itemsize,
        n_chunks,
    )
    with nogil:
        team.run(
            sum_chunk, &job, n_chunks, n_rows * (size + 16.0) ** 2,
            BLOCK * row_step(size) * sizeof(real),
        )
        team.run(add_up_band, &job, ceil_div(size, 16), 16.0 * n_chunks * size * size, 0)
    return sums[0]


cdef inline Py_ssize_t row_step(Py_ssize_t size) noexcept nogil:
    """An odd number of vectors, so that a column does not fall into one set of the cache."""
    return (padded(size) // LANES | 1) * LANES


cdef inline void scale(real* v, const value* x, const Moments* job) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(job.n_features):
        v[j] = (x[j] - job.offset[j]) * job.factor[j]


cdef inline void read_row(real* v, const Moments* job, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t j, n = job.n_features
    cdef real root
    if job.itemsize == 4:
        scale(v, <const float*>job.X + row * n, job)
    else:
        scale(v, <const double*>job.X + row * n, job)
    v[n] = job.bias_input
    for j in range(job.n_targets):
        v[n + 1 + j] = job.targets[row * job.n_targets + j]
    if job.sample_weight:
        root = sqrt(job.sample_weight[row])
        for j in range(job.size):
            v[j] *= root


cdef void sum_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Moments job = (<Moments*>argument)[0]
    cdef Py_ssize_t row, rows, size = job.size, step = row_step(size)
    cdef Py_ssize_t start = chunk_start(chunk, job.n_chunks, job.n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, job.n_rows)
    cdef real* block = <real*>worker.scratch
    cdef real* sums = job.partial + chunk * size * size
    while start < end and not interrupted(worker):
        rows = min(<Py_ssize_t>BLOCK, end - start)
        for row in range(rows):
            read_row(block + row * step, &job, start + row)
        add_upper_triangle(sums, Matrix(block, rows, size, step, 1))
        start += rows


cdef inline void add_upper_triangle(real* sums, Matrix V) noexcept nogil:
    """Of V'V, in bands of rows, so that the band's columns of V stay in the cache."""
    cdef Py_ssize_t band, top, left, width, height, size = V.columns
    for band in range(ceil_div(size, BAND)):
        top = left = band * BAND
        while left < size:
            width = min(4 * LANES, size - left)
            height = min(<Py_ssize_t>BAND, left + width - top)
            multiply_add(
                Matrix(sums + top * size + left, height, width, size, 1),
                Matrix(V.data + top, height, V.rows, 1, V.row_step),
                Matrix(V.data + left, V.rows, width, V.row_step, 1),
            )
            left += width


cdef void add_up_band(void* argument, Py_ssize_t band, Worker* worker) noexcept nogil:
    """Into the first chunk's sums, on both sides of the diagonal."""
    cdef Moments job = (<Moments*>argument)[0]
    cdef Py_ssize_t i, j, chunk, size = job.size, top = 16 * band, bottom = min(top + 16, size)
    cdef real* sums = job.partial
    for chunk in range(1, job.n_chunks):
        for i in range(top, bottom):
            for j in range(i, size):
                sums[i * size + j] += sums[(chunk * size + i) * size + j]
    for j in range(top, size):
        for i in range(top, min(bottom, j)):
            sums[j * size + i] = sums[i * size + j]
