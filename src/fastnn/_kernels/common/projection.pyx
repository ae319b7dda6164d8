"""Linear maps of the table of patterns D: for principal components, and for linear layers."""

import numpy as np

from libc.string cimport memset

from fastnn._kernels.common.blocks cimport Source, pattern_columns, read_source
from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, copy_matrix, matrix, multiply, transposed
from fastnn._kernels.common.tables cimport fetch_next, read_rows
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, dot, load, padded, real, real_dtype, splat, store, vec,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    PANEL = 48


cdef struct Job:
    Source source
    void (*work)(const Job*, Py_ssize_t first, Py_ssize_t rows, real* room) noexcept nogil
    Py_ssize_t block, chunk  # their numbers of rows
    Matrix maps  # a row for each score
    const real* bias
    real* scores
    # Linear networks, whose encoders are the maps
    const real* decoders
    const real* whiteners
    const double* mixes
    double* costs
    Py_ssize_t n_networks, n_mixes


def project(patterns, const real[:, ::1] basis, real missing, Team team not None):
    """D basis, with NaN counting as `missing`."""
    cdef Job job
    _description = read_source(patterns, missing, &job.source)
    job.maps = transposed(matrix(&basis[0, 0], basis.shape[0], basis.shape[1]))
    job.work, job.bias = project_block, NULL
    return find_scores(&job, team)


def affine(patterns, const real[:, ::1] weights, const real[::1] bias, Team team not None):
    """D weights' + bias, for few outputs and patterns whose offset is 0 and gain 1."""
    cdef Job job
    cdef Py_ssize_t n = weights.shape[1], k = weights.shape[0]
    _description = read_source(patterns, np.nan, &job.source)
    job.maps, job.bias = matrix(&weights[0, 0], k, n), &bias[0]
    cdef bint thin = job.source.table.n_rows < 4 or (k <= 2 and n >= 2 * LANES * k)
    job.work = dot_block if thin else project_block
    return find_scores(&job, team)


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
    cdef Job job
    _description = read_source(patterns, np.nan, &job.source)
    job.maps = transposed(matrix(&encoders[0, 0, 0], encoders.shape[1], encoders.shape[2]))
    job.decoders, job.whiteners = &decoders[0, 0, 0], &whiteners[0, 0, 0]
    job.mixes, job.n_networks, job.n_mixes = &mixes[0, 0, 0], mixes.shape[0], mixes.shape[1]
    costs = np.empty((job.source.table.n_rows, job.n_networks, job.n_mixes))
    job.work, job.costs = cost_block, <double*>data_of(costs)
    run(&job, job.n_networks * (3 * job.maps.rows + 8), team)
    return costs


cdef find_scores(Job* job, Team team):
    scores = np.empty((job.source.table.n_rows, job.maps.rows), real_dtype())
    job.scores = <real*>data_of(scores)
    run(job, job.maps.rows, team)
    return scores


cdef int run(Job* job, double cost_per_value, Team team) except -1:
    cdef Py_ssize_t n_rows = job.source.table.n_rows, n = job.source.table.n_columns
    job.block = 64 * min(max(1, 32 // (n + job.maps.rows)), 4)
    job.chunk = job.block * max(1, 16384 // (n * job.block))
    with nogil:
        return team.run(
            work_on_chunk, job, ceil_div(n_rows, job.chunk),
            n_rows * (n + 4.0) * (cost_per_value + 8),
            job.block * (padded(n) + job.maps.rows + PANEL + 5) * sizeof(real),
        )


cdef void work_on_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t first = chunk * job.chunk, end = min(first + job.chunk, job.source.table.n_rows)
    while first < end:
        job.work(job, first, min(job.block, end - first), <real*>worker.scratch)
        first += job.block


cdef void project_block(
    const Job* job, Py_ssize_t first, Py_ssize_t rows, real* room
) noexcept nogil:
    cdef Py_ssize_t i, j, k = job.maps.rows
    cdef Matrix D = pattern_columns(&job.source, first, rows, room + job.block * k)
    cdef Matrix scores = matrix(room, k, D.columns)
    multiply(scores, job.maps, D, NULL)
    for i in range(k if job.bias else 0):
        for j in range(i * D.columns // LANES, (i + 1) * D.columns // LANES):
            (<vec*>room)[j] += splat(job.bias[i])
    copy_matrix(matrix(job.scores + first * k, rows, k), transposed(scores))
    fetch_next(job.scores + first * k, rows * k * sizeof(real))


cdef void dot_block(const Job* job, Py_ssize_t first, Py_ssize_t rows, real* room) noexcept nogil:
    cdef Py_ssize_t i, j, k = job.maps.rows, n = job.maps.columns
    cdef const real* X = read_rows(&job.source.table, first, rows, room)
    for i in range(rows):
        for j in range(k):
            job.scores[(first + i) * k + j] = dot(X + i * n, job.maps.data + j * n, n) + job.bias[j]


cdef void cost_block(const Job* job, Py_ssize_t first, Py_ssize_t rows, real* room) noexcept nogil:
    cdef Py_ssize_t net, i, m, n = job.source.table.n_columns, k = job.maps.rows, size = job.block
    cdef Py_ssize_t step = job.n_networks * job.n_mixes
    cdef real* squares = room
    cdef real* panel = squares + 3 * size
    cdef const double* mix
    cdef double* out
    cdef Matrix encoder = job.maps
    cdef Matrix D = with_ones(
        pattern_columns(&job.source, first, rows, panel + size * (PANEL + k + 1))
    )
    cdef Matrix codes = matrix(panel + size * PANEL, k, D.columns)
    for net in range(job.n_networks):
        multiply(codes, encoder, D, NULL)
        encoder.data += (n + 1) * k
        memset(squares, 0, 3 * size * sizeof(real))
        add_mapped(squares, codes, job.decoders + net * (k + 1) * n, n, D.data, panel)
        add_squares(squares + size, codes, NULL)
        add_mapped(squares + 2 * size, codes, job.whiteners + net * (k + 1) * k, k, NULL, panel)
        for m in range(net * job.n_mixes, (net + 1) * job.n_mixes):
            mix, out = job.mixes + 4 * m, job.costs + first * step + m
            for i in range(rows):
                out[i * step] = (
                    mix[0] * squares[i] + mix[1] * squares[size + i]
                    + mix[2] * squares[2 * size + i] + mix[3]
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
