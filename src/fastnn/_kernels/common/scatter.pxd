"""The scatter matrix of a table of patterns, or its product with a basis."""

from libc.string cimport memcpy, memset

from fastnn._kernels.common.patterns cimport Patterns, read_band
from fastnn._kernels.common.products cimport Matrix, matrix, multiply, multiply_add
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, padded, real, rescale, vec
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    DEPTH = 64  # rows at a time


cdef struct Scatter:
    Patterns patterns
    const real* basis  # NULL is the identity
    double* sums  # width x columns for each chunk
    Py_ssize_t width, n_chunks


cdef inline Py_ssize_t count_chunks(const Scatter* job) noexcept nogil:
    """A power of two shares out evenly. Each chunk pays for clearing and adding up its sums."""
    cdef Py_ssize_t n_rows = job.patterns.n_rows, n_chunks = 1 + (n_rows > 2 * DEPTH)
    while n_chunks < 32 and n_rows >= 2 * n_chunks * max(512, 8 * job.width):
        n_chunks *= 2
    return n_chunks


cdef inline int sum_scatter(Scatter* job, Team team) except -1 nogil:
    cdef Py_ssize_t n = job.patterns.n_columns, size = job.width * n
    team.run(
        scatter_chunk, job, job.n_chunks, job.patterns.n_rows * (2.0 * size + 8 * n),
        ((DEPTH + job.width) * row_step(n) + DEPTH * row_step(job.width)) * sizeof(real),
    )
    return team.run(add_up_band, job, ceil_div(job.width, 16), 16.0 * job.n_chunks * size, 0)


cdef inline Py_ssize_t row_step(Py_ssize_t n) noexcept nogil:
    """An odd number of vectors, so that a column does not fall into one set of the cache."""
    return padded(n) | LANES


cdef inline void scatter_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Scatter* job = <Scatter*>argument
    cdef Patterns p = job.patterns
    cdef Py_ssize_t i, j, n_blocks = 0, n = p.n_columns, step = row_step(n)
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, p.n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, p.n_rows)
    cdef Matrix block = Matrix(<real*>worker.scratch, DEPTH, n, step, 1)
    cdef Matrix recent = Matrix(block.data + DEPTH * step, job.width, padded(n), step, 1)
    cdef Matrix scores = Matrix(
        recent.data + job.width * step, DEPTH, job.width, row_step(job.width), 1
    )
    cdef double* sums = job.sums + chunk * job.width * n
    if not (job.basis or p.weights):
        scores = block
    memset(sums, 0, job.width * n * sizeof(double))
    while first < end and not interrupted(worker):
        block.rows = scores.rows = min(<Py_ssize_t>DEPTH, end - first)
        for i in range(ceil_div(block.rows, LANES)):
            for j in range(ceil_div(n, LANES)):
                read_band(
                    &p, first + i * LANES, min(<Py_ssize_t>LANES, block.rows - i * LANES),
                    j * LANES, 0, <vec*>block.data + i * step + j, step // LANES,
                )
        if job.basis:
            multiply(scores, block, matrix(job.basis, n, job.width), NULL)
        elif p.weights:
            memcpy(scores.data, block.data, block.rows * step * sizeof(real))
        for i in range(block.rows if p.weights else 0):
            rescale(scores.data + i * scores.row_step, p.weights[first + i], job.width)
        if n_blocks % 16 == 0:
            memset(recent.data, 0, job.width * step * sizeof(real))
        add_products(recent, scores, block, not job.basis)
        first, n_blocks = first + DEPTH, n_blocks + 1
        # Long sums in float32 would lose the small components.
        if n_blocks % 16 == 0 or first >= end:
            for i in range(job.width):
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


cdef inline void add_up_band(void* argument, Py_ssize_t band, Worker* worker) noexcept nogil:
    """Into the first chunk's sums; without a basis, on both sides of the diagonal."""
    cdef Scatter* job = <Scatter*>argument
    cdef Py_ssize_t i, j, chunk, n = job.patterns.n_columns
    cdef Py_ssize_t top = 16 * band, bottom = min(top + 16, job.width)
    cdef double* sums = job.sums
    for chunk in range(1, job.n_chunks):
        for i in range(top, bottom):
            for j in range(0 if job.basis else i, n):
                sums[i * n + j] += sums[(chunk * job.width + i) * n + j]
    for j in range(n if job.basis else top, n):
        for i in range(top, min(bottom, j)):
            sums[j * n + i] = sums[i * n + j]
