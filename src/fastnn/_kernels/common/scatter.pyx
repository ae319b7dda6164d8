"""The scatter matrix D' diag(weights) D of a table of patterns, in float64, with NaN as 0."""

import numpy as np

from libc.string cimport memcpy, memset

from fastnn._kernels.common.blocks cimport Source, pattern_columns, pattern_rows, read_source
from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, matrix, multiply, multiply_add
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, dot, padded, real, rescale
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    DEPTH = 64  # rows at a time
    NARROW = 24  # columns, up to which each pair of them is a dot product
    NARROW_DEPTH = 16 * LANES


cdef struct Job:
    Source source
    const real* basis  # NULL is the first columns of the identity
    double* sums  # height x columns for each chunk
    Py_ssize_t height, n_chunks


def scatter(patterns, Py_ssize_t height, Team team not None):
    """Its first rows."""
    return sum_up(patterns, NULL, height, team)


def scatter_along(patterns, const real[:, ::1] basis, Team team not None):
    """basis' times the matrix, without forming it."""
    return sum_up(patterns, &basis[0, 0], basis.shape[1], team)


cdef sum_up(patterns, const real* basis, Py_ssize_t height, Team team):
    cdef Job job
    _description = read_source(patterns, 0, &job.source)
    cdef Py_ssize_t n_rows = job.source.table.n_rows, n = job.source.table.n_columns
    # A power of two shares out evenly. Each chunk pays for clearing and adding up its sums.
    job.basis, job.height, job.n_chunks = basis, height, 1 + (n_rows > 2 * DEPTH)
    while job.n_chunks < 32 and n_rows >= 2 * job.n_chunks * max(512, 8 * height):
        job.n_chunks *= 2
    sums = np.empty((job.n_chunks, height, n))
    job.sums = <double*>data_of(sums)
    cdef bint narrow = n <= NARROW and not basis
    cdef Py_ssize_t room = (2 * DEPTH + height) * row_step(n) + DEPTH * row_step(height)
    with nogil:
        team.run(
            sum_columns if narrow else sum_rows, &job, job.n_chunks, n_rows * n * (2. * height + 8),
            ((padded(n) + 1) * NARROW_DEPTH if narrow else room) * sizeof(real),
        )
        team.run(add_up_band, &job, ceil_div(height, 16), 16.0 * job.n_chunks * height * n, 0)
    return sums[0]


cdef inline Py_ssize_t row_step(Py_ssize_t n) noexcept nogil:
    """An odd number of vectors, so that a column does not fall into one set of the cache."""
    return padded(n) | LANES


cdef void sum_columns(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t i, j, rows, n = job.source.table.n_columns
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.source.table.n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, job.source.table.n_rows)
    cdef double[NARROW * NARROW] sums
    cdef real* room = <real*>worker.scratch
    cdef real* column
    cdef Matrix D
    memset(sums, 0, sizeof(sums))
    while first < end and not interrupted(worker):
        rows = min(<Py_ssize_t>NARROW_DEPTH, end - first)
        D = pattern_columns(&job.source, first, rows, room + NARROW_DEPTH)
        for i in range(job.height):
            column = D.data + i * D.row_step
            if job.source.weights:
                for j in range(rows):
                    room[j] = column[j] * job.source.weights[first + j]
                column = room
            for j in range(i, n):
                sums[i * n + j] += dot(column, D.data + j * D.row_step, rows)
        first += rows
    memcpy(job.sums + chunk * job.height * n, sums, job.height * n * sizeof(double))


cdef void sum_rows(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef const real* weights = job.source.weights
    cdef Py_ssize_t i, j, n_blocks = 0, n = job.source.table.n_columns, step = row_step(n)
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.source.table.n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, job.source.table.n_rows)
    cdef Matrix block = Matrix(<real*>worker.scratch + DEPTH * step, DEPTH, n, step, 1)
    cdef Matrix recent = Matrix(block.data + DEPTH * step, job.height, padded(n), step, 1)
    cdef Matrix scores = Matrix(
        recent.data + job.height * step, DEPTH, job.height,
        row_step(job.height) if job.height > 1 else 1, 1,
    )
    cdef double* sums = job.sums + chunk * job.height * n
    if not (job.basis or weights):
        scores = block
    memset(sums, 0, job.height * n * sizeof(double))
    while first < end and not interrupted(worker):
        block.rows = scores.rows = min(<Py_ssize_t>DEPTH, end - first)
        pattern_rows(block, &job.source, first, <real*>worker.scratch)
        if job.basis:
            multiply(scores, block, matrix(job.basis, n, job.height), NULL)
        for i in range(block.rows if weights else 0):
            if not job.basis:
                memcpy(
                    scores.data + i * scores.row_step, block.data + i * step,
                    job.height * sizeof(real),
                )
            rescale(scores.data + i * scores.row_step, weights[first + i], job.height)
        if n_blocks % 16 == 0:
            memset(recent.data, 0, job.height * step * sizeof(real))
        add_products(recent, scores, block, not job.basis)
        first, n_blocks = first + DEPTH, n_blocks + 1
        # Long sums in float32 would lose the small components.
        if n_blocks % 16 == 0 or first >= end:
            for i in range(job.height):
                for j in range(0 if job.basis else i, n):
                    sums[i * n + j] += recent.data[i * step + j]


cdef inline void add_products(Matrix out, Matrix a, Matrix b, bint upper_half) noexcept nogil:
    """out += a' b, in panels of columns that may end in steps at the diagonal."""
    cdef Py_ssize_t top, bottom, left, right = 0, step = out.row_step
    while right < out.columns:
        top, left, right = 0, right, min(right + 4 * LANES, out.columns)
        while top < out.rows and left < right:
            bottom = min(left + LANES, out.rows) if upper_half else out.rows
            multiply_add(
                Matrix(out.data + top * step + left, bottom - top, right - left, step, 1),
                Matrix(a.data + top, bottom - top, a.rows, 1, a.row_step),
                Matrix(b.data + left, b.rows, right - left, b.row_step, 1),
            )
            top, left = bottom, left + LANES


cdef void add_up_band(void* argument, Py_ssize_t band, Worker* worker) noexcept nogil:
    """Into the first chunk's sums; without a basis, on both sides of the diagonal."""
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t i, j, chunk, n = job.source.table.n_columns
    cdef Py_ssize_t top = 16 * band, bottom = min(top + 16, job.height)
    cdef double* sums = job.sums
    for chunk in range(1, job.n_chunks):
        for i in range(top, bottom):
            for j in range(0 if job.basis else i, n):
                sums[i * n + j] += sums[(chunk * job.height + i) * n + j]
    for j in range(job.height if job.basis else top, job.height):
        for i in range(top, min(bottom, j)):
            sums[j * n + i] = sums[i * n + j]
