"""Linear maps of the table of patterns D: for principal components, and for linear networks."""

import numpy as np

from libc.string cimport memset

from fastnn._kernels.common.patterns cimport Patterns, read_band, read_patterns
from fastnn._kernels.common.products cimport (
    Matrix, copy_matrix, matrix, multiply, transpose_square, transposed,
)
from fastnn._kernels.common.scatter cimport Scatter, count_chunks, sum_scatter
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, load, padded, real, store, vec
from fastnn._kernels.team cimport Task, Team, Worker, chunk_start

cdef enum:
    BLOCK = 64
    PANEL = 48


cdef struct Job:
    Patterns patterns
    real missing
    const real* basis
    Py_ssize_t width, n_chunks
    real* scores
    # Linear networks, whose encoders are the basis
    const real* decoders
    const real* whiteners
    const double* mixes
    double* costs
    Py_ssize_t n_networks, n_mixes


def project(patterns, const real[:, ::1] basis, real missing, Team team not None):
    """D basis, with NaN counting as `missing`."""
    cdef Job job = make_job(patterns, missing, &basis[0, 0], basis.shape[1])
    scores = np.empty((job.patterns.n_rows, job.width), patterns.X.dtype)
    cdef real[:, ::1] view = scores
    job.scores = &view[0, 0]
    run(&job, project_chunk, job.width, team)
    return scores


def linear_costs(
    patterns,
    const real[:, :, ::1] encoders,
    const real[:, :, ::1] decoders,
    const real[:, :, ::1] whiteners,
    const double[:, :, ::1] mixes,
    Team team not None,
):
    """Rows x networks x mixes of |row - decoded code|^2, |code|^2, |whitened code|^2 and 1.

    Each network has three maps, whose last rows are biases. A row with gaps costs NaN.
    """
    cdef Job job = make_job(patterns, np.nan, &encoders[0, 0, 0], encoders.shape[2])
    job.decoders, job.whiteners = &decoders[0, 0, 0], &whiteners[0, 0, 0]
    job.mixes, job.n_networks, job.n_mixes = &mixes[0, 0, 0], mixes.shape[0], mixes.shape[1]
    costs = np.empty((job.patterns.n_rows, job.n_networks, job.n_mixes))
    cdef double[:, :, ::1] view = costs
    job.costs = &view[0, 0, 0]
    run(&job, cost_chunk, job.n_networks * (3 * job.width + 8), team)
    return costs


def scatter(patterns, const real[:, ::1] basis, Team team not None):
    """(D basis)' diag(weights) D in float64, with NaN as 0. A basis of None is the identity."""
    cdef Scatter job = Scatter(read_patterns(patterns), NULL, NULL, patterns.X.shape[1], 0)
    if basis is not None:
        job.basis, job.width = &basis[0, 0], basis.shape[1]
    job.n_chunks = count_chunks(&job)
    sums = np.empty((job.n_chunks, job.width, job.patterns.n_columns))
    cdef double[:, :, ::1] view = sums
    job.sums = &view[0, 0, 0]
    with nogil:
        sum_scatter(&job, team)
    return sums[0]


cdef Job make_job(patterns, real missing, const real* basis, Py_ssize_t width) except *:
    cdef Job job
    job.patterns, job.missing, job.basis, job.width = read_patterns(patterns), missing, basis, width
    job.n_chunks = ceil_div(job.patterns.n_rows, BLOCK * max(1, 256 // job.patterns.n_columns))
    return job


cdef int run(Job* job, Task task, double cost_per_value, Team team) except -1:
    cdef Py_ssize_t n = job.patterns.n_columns
    with nogil:
        return team.run(
            task, job, job.n_chunks, job.patterns.n_rows * (n + 4.0) * (cost_per_value + 8),
            BLOCK * (padded(n) + job.width + PANEL + 5) * sizeof(real),
        )


cdef Matrix read_columns(const Job* job, Py_ssize_t first, real* room) noexcept nogil:
    """A block of patterns, one to a lane, so that vectors are full however narrow the table is."""
    cdef Py_ssize_t i, j, band, rows = min(<Py_ssize_t>BLOCK, job.patterns.n_rows - first)
    cdef Matrix block = matrix(room, job.patterns.n_columns, padded(rows))
    cdef vec[16] square
    for band in range(ceil_div(rows, LANES)):
        i, j = band * LANES, 0
        while j < block.rows:
            if i + LANES <= rows:
                read_band(&job.patterns, first + i, LANES, j, job.missing, square, 1)
            else:
                memset(square, 0, sizeof(square))
                read_band(&job.patterns, first + i, rows - i, j, job.missing, square, 1)
            transpose_square(room + j * block.columns + i, block.columns, <real*>square, LANES)
            j += LANES
    return block


cdef void project_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t block, rows, n_blocks = ceil_div(job.patterns.n_rows, BLOCK)
    cdef real* room = <real*>worker.scratch
    cdef Matrix D, scores
    for block in range(
        chunk_start(chunk, job.n_chunks, n_blocks), chunk_start(chunk + 1, job.n_chunks, n_blocks)
    ):
        D = read_columns(job, block * BLOCK, room + BLOCK * job.width)
        scores = matrix(room, job.width, D.columns)
        multiply(scores, transposed(matrix(job.basis, D.rows, job.width)), D, NULL)
        rows = min(<Py_ssize_t>BLOCK, job.patterns.n_rows - block * BLOCK)
        copy_matrix(
            matrix(job.scores + block * BLOCK * job.width, rows, job.width), transposed(scores)
        )


cdef void cost_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t block, net, i, m, n = job.patterns.n_columns, k = job.width
    cdef Py_ssize_t n_blocks = ceil_div(job.patterns.n_rows, BLOCK)
    cdef Py_ssize_t step = job.n_networks * job.n_mixes
    cdef real* squares = <real*>worker.scratch
    cdef real* panel = squares + 3 * BLOCK
    cdef const double* mix
    cdef double* out
    cdef Matrix D, codes
    for block in range(
        chunk_start(chunk, job.n_chunks, n_blocks), chunk_start(chunk + 1, job.n_chunks, n_blocks)
    ):
        D = with_ones(read_columns(job, block * BLOCK, panel + BLOCK * (PANEL + k + 1)))
        codes = matrix(panel + BLOCK * PANEL, k, D.columns)
        for net in range(job.n_networks):
            multiply(codes, transposed(matrix(job.basis + net * (n + 1) * k, n + 1, k)), D, NULL)
            memset(squares, 0, 3 * BLOCK * sizeof(real))
            add_mapped(squares, codes, job.decoders + net * (k + 1) * n, n, D.data, panel)
            add_squares(squares + BLOCK, codes, NULL)
            add_mapped(
                squares + 2 * BLOCK, codes, job.whiteners + net * (k + 1) * k, k, NULL, panel
            )
            for m in range(net * job.n_mixes, (net + 1) * job.n_mixes):
                mix, out = job.mixes + 4 * m, job.costs + block * BLOCK * step + m
                for i in range(min(<Py_ssize_t>BLOCK, job.patterns.n_rows - block * BLOCK)):
                    out[i * step] = (
                        mix[0] * squares[i] + mix[1] * squares[BLOCK + i]
                        + mix[2] * squares[2 * BLOCK + i] + mix[3]
                    )


cdef inline Matrix with_ones(Matrix m) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(m.columns):
        m.data[m.rows * m.columns + i] = 1
    return matrix(m.data, m.rows + 1, m.columns)


cdef void add_mapped(
    real* sums, Matrix codes, const real* weights, Py_ssize_t n, const real* targets, real* panel
) noexcept nogil:
    """Add each column's |weights' code + bias - target|^2."""
    cdef Py_ssize_t j = 0
    cdef Matrix out
    codes = with_ones(codes)
    while j < n:
        out = matrix(panel, min(<Py_ssize_t>PANEL, n - j), codes.columns)
        multiply(out, Matrix(<real*>weights + j, out.rows, codes.rows, 1, n), codes, NULL)
        add_squares(sums, out, targets + j * codes.columns if targets else NULL)
        j += PANEL


cdef inline void add_squares(real* sums, Matrix m, const real* targets) noexcept nogil:
    cdef Py_ssize_t i, j = 0
    cdef vec x, total
    while j < m.columns:
        total = load(sums + j)
        for i in range(m.rows):
            x = load(m.data + i * m.columns + j)
            if targets:
                x -= load(targets + i * m.columns + j)
            total += x * x
        store(sums + j, total)
        j += LANES
