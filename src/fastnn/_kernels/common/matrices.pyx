"""Threaded products of whole matrices, in any layout."""

import numpy as np

from fastnn._kernels.common.products cimport (
    Matrix, copy_matrix, dot_rows, matrix, multiply, multiply_add, transposed,
)
from fastnn._kernels.common.views cimport at, part, view
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, copy_vector, dot, optional, prefetch, real, real_dtype, rescale,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    DEPTH = 128  # a panel of B, so deep and four vectors wide, stays in the first cache
    DOTS = 64
    ENOUGH_CHUNKS = 16

# The first that gives enough chunks is taken. Tall ones make the most of each copy of a panel.
cdef list TILES = [(768, 192), (384, 192), (384, 128), (384, 64), (192, 64), (64, 64)]
cdef list SQUARES = [(384, 384), (192, 192), (128, 128), (64, 64)]


cdef struct Sum:
    # out = keep start + factor a b
    Matrix out, start, a, b
    real keep, factor


cdef struct Job:
    Sum whole
    bint symmetric, by_dots
    Py_ssize_t n_slices, height, width, n_down, n_across


def product(A, B, const real[::1] bias, bint symmetric, Team team not None):
    """A B + bias, which may be None. Half the work is saved if the result is `symmetric`."""
    cdef Matrix a = view(A), b = view(B), start = Matrix(optional(bias), a.rows, b.columns, 0, 1)
    # A small result is summed in slices, but no layer's: a row must not depend on their number.
    cdef Py_ssize_t n_slices = 1 if start.data else max(
        1, min(a.columns // 512, 500_000 // (a.rows * b.columns))
    )
    sums = np.empty((n_slices * a.rows, b.columns), real_dtype())
    cdef Matrix out = part(view(sums), 0, a.rows, 0, b.columns)
    run(out, start if start.data else out, bias is not None, 1, a, b, symmetric, n_slices, team)
    return sums if n_slices == 1 else sums.reshape(n_slices, a.rows, -1).sum(axis=0)


def update(out, real keep, real factor, A, B, bint symmetric, Team team not None):
    """out = keep out + factor A B. Its rows are contiguous, and are not read if keep is 0."""
    cdef Matrix result = view(out)
    run(result, result, keep, factor, view(A), view(B), symmetric, 1, team)


cdef int run(
    Matrix out, Matrix start, real keep, real factor, Matrix a, Matrix b, bint symmetric,
    Py_ssize_t n_slices, Team team,
) except -1:
    cdef Py_ssize_t m = out.rows, n = out.columns, depth = a.columns
    # Panels fill their vectors with columns of the result, and have to be copied from b.
    cdef bint thin = m < 4 or n == 1 or (4 * n <= LANES + 4 and depth >= 16 * n)
    cdef bint by_dots = thin and a.column_step == b.row_step == 1
    cdef Sum whole = Sum(out, start, a, b, keep, factor)
    cdef Job job = Job(whole, symmetric, by_dots, n_slices, 0, 0, 0, 0)
    for job.height, job.width in SQUARES if symmetric else TILES:
        job.height *= 1 if symmetric else max(1, 32 // (depth + n))
        job.n_down, job.n_across = ceil_div(m, job.height), ceil_div(n, job.width)
        if n_slices * job.n_down * job.n_across >= ENOUGH_CHUNKS * (1 + symmetric):
            break
    with nogil:
        return team.run(
            compute_tile, &job, n_slices * job.n_down * job.n_across,
            (m + 8.0) * (n + 8.0) * (depth + 8.0) * 16 / LANES / (2 + 2 * symmetric),
            DEPTH * 4 * LANES * sizeof(real),
        )


cdef void compute_tile(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job job = (<Job*>argument)[0]
    cdef Sum s = job.whole
    cdef Py_ssize_t i, j, index = chunk // (job.n_down * job.n_across)
    cdef Py_ssize_t top = chunk // job.n_across % job.n_down * job.height
    cdef Py_ssize_t left = chunk % job.n_across * job.width
    cdef Py_ssize_t first = chunk_start(index, job.n_slices, s.a.columns)
    cdef Py_ssize_t depth = chunk_start(index + 1, job.n_slices, s.a.columns) - first
    if job.symmetric and left < top:
        return
    s.out.data = at(s.out, index * s.out.rows, 0)
    cdef Matrix mirror = part(s.out, left, job.width, top, job.height)
    s.out = part(s.out, top, job.height, left, job.width)
    s.start = part(s.start, top, job.height, left, job.width)
    s.a, s.b = part(s.a, top, job.height, first, depth), part(s.b, first, depth, left, job.width)
    if job.by_dots:
        sum_by_dots(s)
    else:
        sum_by_panels(s, job.symmetric and left == top, worker)
    if job.symmetric and left > top:
        copy_matrix(mirror, transposed(s.out))
    elif job.symmetric:
        for i in range(s.out.rows):
            for j in range(i):
                at(s.out, i, j)[0] = at(s.out, j, i)[0]


cdef void sum_by_dots(Sum s) noexcept nogil:
    cdef real[DOTS] dots
    cdef Matrix rows
    cdef Py_ssize_t i, j, top = 0
    if s.out.rows < s.out.columns:
        s.out, s.start = transposed(s.out), transposed(s.start)
        s.a, s.b = transposed(s.b), transposed(s.a)
    while top < s.a.rows:
        rows = part(s.a, top, DOTS, 0, s.a.columns)
        for j in range(s.b.columns):
            if rows.columns < 2 * LANES:
                dot_rows(dots, rows, at(s.b, 0, j), 0)
            else:  # memory gives one long row faster than many at once
                for i in range(rows.rows):
                    dots[i] = dot(at(rows, i, 0), at(s.b, 0, j), rows.columns)
            for i in range(rows.rows):
                at(s.out, top + i, j)[0] = s.factor * dots[i] + (
                    s.keep * at(s.start, top + i, j)[0] if s.keep else 0
                )
        top += DOTS


cdef void sum_by_panels(Sum s, bint upper_half, Worker* worker) noexcept nogil:
    cdef bint adds = s.keep and s.start.data == s.out.data
    cdef Matrix out, a, panel
    cdef Py_ssize_t i, left, rows, first = 0
    for i in range(s.out.rows if adds and s.keep != 1 else 0):
        rescale(at(s.out, i, 0), s.keep, s.out.columns)
    while first < s.a.columns and not (first and interrupted(worker)):
        left = 0
        while left < s.out.columns:
            panel = read_panel(part(s.b, first, DEPTH, left, 4 * LANES), s.factor, worker)
            rows = left + panel.columns if upper_half else s.out.rows
            out, a = part(s.out, 0, rows, left, 4 * LANES), part(s.a, 0, rows, first, DEPTH)
            if first or adds:
                multiply_add(out, a, panel)
            else:
                multiply(out, a, panel, at(s.start, 0, left) if s.keep else NULL)
            left += panel.columns
        first += DEPTH


cdef inline Matrix read_panel(Matrix source, real factor, Worker* worker) noexcept nogil:
    cdef Matrix panel = matrix(<real*>worker.scratch, source.rows, source.columns)
    cdef Py_ssize_t i, j
    if source.column_step == 1:
        for i in range(panel.rows):
            for j in range(4):
                prefetch(at(source, i, (4 + j) * LANES))
            copy_vector(at(panel, i, 0), at(source, i, 0), panel.columns)
    else:
        copy_matrix(panel, source)
    if factor != 1:
        rescale(panel.data, factor, panel.rows * panel.columns)
    return panel
