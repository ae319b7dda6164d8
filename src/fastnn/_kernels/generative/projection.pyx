"""Products with the table of patterns D, for principal components."""

import numpy as np

from libc.string cimport memcpy, memset

from fastnn._kernels.common.products cimport (
    Matrix, matrix, multiply, multiply_add, transposed,
)
from fastnn._kernels.generative.patterns cimport Patterns, read_patterns
from fastnn._kernels.primitives.vectors cimport ceil_div, real, rescale
from fastnn._kernels.team cimport Task, Team, Worker, chunk_start, interrupted

cdef enum:
    BLOCK = 48
    MOST_CHUNKS = 32
    PANEL = 64


cdef struct Job:
    Patterns patterns
    const real* basis
    real* scores
    double* sums
    Py_ssize_t width, n_chunks
    real missing


def project(patterns, const real[:, ::1] basis, real missing, Team team not None):
    """D basis, with NaN counting as `missing`."""
    cdef Job job = Job(
        read_patterns(patterns), &basis[0, 0], NULL, NULL, basis.shape[1], 0, missing
    )
    scores = np.empty((job.patterns.n_rows, job.width), patterns.X.dtype)
    cdef real[:, ::1] view = scores
    job.scores, job.n_chunks = &view[0, 0], ceil_div(job.patterns.n_rows, 4 * BLOCK)
    run(&job, project_chunk, team)
    return scores


def scatter(patterns, const real[:, ::1] basis, Team team not None):
    """(D basis)' diag(weights) D in float64, with NaN as 0. A basis of None is the identity."""
    cdef Job job = Job(read_patterns(patterns), NULL, NULL, NULL, patterns.X.shape[1], 0, 0)
    if basis is not None:
        job.basis, job.width = &basis[0, 0], basis.shape[1]
    cdef Py_ssize_t size = job.width * job.patterns.n_columns
    job.n_chunks = min(
        ceil_div(job.patterns.n_rows, 8 * BLOCK), <Py_ssize_t>MOST_CHUNKS, max(2, (1 << 20) // size)
    )
    sums = np.zeros((job.n_chunks, job.width, job.patterns.n_columns))
    cdef double[:, :, ::1] view = sums
    job.sums = &view[0, 0, 0]
    run(&job, scatter_chunk, team)
    total = sums.sum(axis=0)
    sums = view = None  # frees the chunks' sums
    if basis is None:
        np.copyto(total, total.T, where=np.tri(job.width, k=-1, dtype=bool))
    return total


cdef int run(Job* job, Task task, Team team) except -1:
    cdef Py_ssize_t n = job.patterns.n_columns
    with nogil:
        return team.run(
            task, job, job.n_chunks, job.patterns.n_rows * n * (2.0 * job.width + 8),
            (BLOCK * (n + job.width) + job.width * n) * sizeof(real),
        )


cdef Matrix read_block(Job* job, Py_ssize_t first, Py_ssize_t end, real* room) noexcept nogil:
    cdef Patterns p = job.patterns
    cdef Matrix block = matrix(room, min(<Py_ssize_t>BLOCK, end - first), p.n_columns)
    cdef Py_ssize_t i, j
    cdef real value, missing = job.missing
    for i in range(block.rows):
        for j in range(p.n_columns):
            value = (p.X[(first + i) * p.n_columns + j] - p.offset[j]) * p.gain[j]
            room[i * p.n_columns + j] = value if value == value else missing
    return block


cdef void project_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t first = chunk * 4 * BLOCK, end = min(job.patterns.n_rows, first + 4 * BLOCK)
    cdef Matrix block
    while first < end:
        block = read_block(job, first, end, <real*>worker.scratch)
        multiply(
            matrix(job.scores + first * job.width, block.rows, job.width), block,
            matrix(job.basis, block.columns, job.width), NULL,
        )
        first += BLOCK


cdef void scatter_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t i, n_blocks = 0, n = job.patterns.n_columns
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.patterns.n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, job.patterns.n_rows)
    cdef real* room = <real*>worker.scratch
    cdef Matrix block, scores, recent = matrix(room + BLOCK * (n + job.width), job.width, n)
    cdef double* sums = job.sums + chunk * job.width * n
    while first < end and not interrupted(worker):
        block = read_block(job, first, end, room)
        scores = matrix(room + BLOCK * n, block.rows, job.width)
        if job.basis:
            multiply(scores, block, matrix(job.basis, n, job.width), NULL)
        elif job.patterns.weights:
            memcpy(scores.data, room, block.rows * n * sizeof(real))
        else:
            scores = block
        if job.patterns.weights:
            for i in range(block.rows):
                rescale(scores.data + i * job.width, job.patterns.weights[first + i], job.width)
        if n_blocks % 16 == 0:
            memset(recent.data, 0, job.width * n * sizeof(real))
        if job.basis:
            multiply_add(recent, transposed(scores), block)
        else:
            add_upper_half(recent, scores, block)
        first, n_blocks = first + BLOCK, n_blocks + 1
        # Long sums in float32 would lose the small components.
        if n_blocks % 16 == 0 or first >= end:
            for i in range(job.width * n):
                sums[i] += recent.data[i]


cdef void add_upper_half(Matrix out, Matrix a, Matrix b) noexcept nogil:
    """out += a' b, in panels of columns that end at the diagonal."""
    cdef Py_ssize_t width, j = 0, n = out.columns
    while j < n:
        width = min(<Py_ssize_t>PANEL, n - j)
        multiply_add(
            Matrix(out.data + j, j + width, width, n, 1),
            Matrix(a.data, j + width, a.rows, 1, n),
            Matrix(b.data + j, b.rows, width, n, 1),
        )
        j += PANEL
