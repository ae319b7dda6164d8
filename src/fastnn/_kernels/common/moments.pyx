"""The terms of the normal equations. They are in float64, whatever X holds.

A `problem` is (inputs, targets, centre, sample_weight), with inputs (X, offset, factor,
bias_input). Its rows are (z, t) = ((x - offset) factor, bias_input, target - centre), times the
root of their weight.
"""

import numpy as np

from libc.math cimport sqrt

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, multiply_add
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, padded, real, real_dtype
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

ctypedef fused value:
    float
    double

cdef enum:
    BLOCK = 96
    BAND = 96
    MOST_SUMS = 16


cdef struct Job:
    const void* X
    const real* offset
    const real* factor
    const void* targets
    const real* centre
    const void* sample_weight
    real* out
    real bias_input
    Py_ssize_t n_rows, n_inputs, size, itemsize, n_chunks


cdef Job read_problem(problem) except *:
    (X, offset, factor, bias_input), targets, centre, sample_weight = problem
    return Job(
        data_of(X), <real*>data_of(offset), <real*>data_of(factor), data_of(targets),
        <real*>data_of(centre), data_of(sample_weight), NULL, bias_input,
        len(X), len(offset) + 1, len(offset) + 1 + len(centre), X.itemsize, 0,
    )


cdef inline void convert_row(
    real* v, const Job* job, const value* X, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t j, n = job.n_inputs - 1, n_targets = job.size - job.n_inputs
    cdef real root = 1
    if job.sample_weight:
        root = sqrt((<const value*>job.sample_weight)[row])
    for j in range(n):
        v[j] = (X[row * n + j] - job.offset[j]) * job.factor[j] * root
    v[n] = job.bias_input * root
    for j in range(n_targets):
        v[n + 1 + j] = ((<const value*>job.targets)[row * n_targets + j] - job.centre[j]) * root


cdef inline void read_row(real* v, const Job* job, Py_ssize_t row) noexcept nogil:
    if job.itemsize == 4:
        convert_row(v, job, <const float*>job.X, row)
    else:
        convert_row(v, job, <const double*>job.X, row)


def design(problem, Team team not None):
    """The table of the rows."""
    cdef Job job = read_problem(problem)
    rows = np.empty((job.n_rows, job.size), real_dtype())
    job.out, job.n_chunks = <real*>data_of(rows), ceil_div(job.n_rows * job.size, 32768)
    with nogil:
        team.run(write_chunk, &job, job.n_chunks, 32.0 * job.n_rows * job.size, 0)
    return rows


cdef void write_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job job = (<Job*>argument)[0]
    cdef Py_ssize_t row, end = chunk_start(chunk + 1, job.n_chunks, job.n_rows)
    for row in range(chunk_start(chunk, job.n_chunks, job.n_rows), end):
        read_row(job.out + row * job.size, &job, row)


def moments(problem, Team team not None):
    """The sum of z (z, t)' over the rows, without a table of them."""
    cdef Job job = read_problem(problem)
    job.n_chunks = min(
        2 * ceil_div(job.n_rows, 16 * job.n_inputs), ceil_div(job.n_rows, BLOCK),
        <Py_ssize_t>MOST_SUMS,
    )
    sums = np.zeros((job.n_chunks, job.n_inputs, job.size), real_dtype())
    job.out = <real*>data_of(sums)
    cdef double cost = (job.n_inputs + 16.0) * (job.size + 16.0)
    with nogil:
        team.run(
            sum_chunk, &job, job.n_chunks, job.n_rows * cost,
            BLOCK * row_step(job.size) * sizeof(real),
        )
        team.run(add_up_band, &job, ceil_div(job.n_inputs, 16), 16 * job.n_chunks * cost, 0)
    return sums[0]


cdef inline Py_ssize_t row_step(Py_ssize_t size) noexcept nogil:
    """An odd number of vectors, so that a column does not fall into one set of the cache."""
    return (padded(size) // LANES | 1) * LANES


cdef void sum_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job job = (<Job*>argument)[0]
    cdef Py_ssize_t row, rows, size = job.size, step = row_step(size)
    cdef Py_ssize_t start = chunk_start(chunk, job.n_chunks, job.n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, job.n_rows)
    cdef real* block = <real*>worker.scratch
    cdef real* sums = job.out + chunk * job.n_inputs * size
    while start < end and not interrupted(worker):
        rows = min(<Py_ssize_t>BLOCK, end - start)
        for row in range(rows):
            read_row(block + row * step, &job, start + row)
        add_upper_part(sums, job.n_inputs, Matrix(block, rows, size, step, 1))
        start += rows


cdef inline void add_upper_part(real* sums, Py_ssize_t n_rows, Matrix V) noexcept nogil:
    """Of the first rows of V'V, in bands, so that the band's columns of V stay in the cache."""
    cdef Py_ssize_t band, top, left, width, height, size = V.columns
    for band in range(ceil_div(n_rows, BAND)):
        top = left = band * BAND
        while left < size:
            width = min(4 * LANES, size - left)
            height = min(<Py_ssize_t>BAND, left + width - top, n_rows - top)
            multiply_add(
                Matrix(sums + top * size + left, height, width, size, 1),
                Matrix(V.data + top, height, V.rows, 1, V.row_step),
                Matrix(V.data + left, V.rows, width, V.row_step, 1),
            )
            left += width


cdef void add_up_band(void* argument, Py_ssize_t band, Worker* worker) noexcept nogil:
    """Into the first chunk's sums, on both sides of the diagonal."""
    cdef Job job = (<Job*>argument)[0]
    cdef Py_ssize_t i, j, chunk, size = job.size, top = 16 * band
    cdef Py_ssize_t bottom = min(top + 16, job.n_inputs)
    cdef real* sums = job.out
    for chunk in range(1, job.n_chunks):
        for i in range(top, bottom):
            for j in range(i, size):
                sums[i * size + j] += sums[(chunk * job.n_inputs + i) * size + j]
    for j in range(top, job.n_inputs):
        for i in range(top, min(bottom, j)):
            sums[j * size + i] = sums[i * size + j]
