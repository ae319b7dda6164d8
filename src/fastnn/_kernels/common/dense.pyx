"""Threaded products of whole matrices."""

import numpy as np

from libc.string cimport memcpy, memset

from fastnn._kernels.common.panels cimport PANEL_BYTES, REALS, Table, add_table_product
from fastnn._kernels.common.products cimport Matrix, copy_matrix, matrix, transposed
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, dot, real, real_dtype
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    TILE = 192


cdef struct Affine:
    Matrix X, out
    Table weights
    const real* bias
    Py_ssize_t block
    bint by_dots


def affine(const real[:, ::1] X, weights, const real[::1] bias, Team team not None):
    """X W' + b"""
    cdef Py_ssize_t n_rows = X.shape[0], n_in = X.shape[1], n_out = bias.shape[0]
    # The tiled product fills its vectors with outputs, and needs the weights transposed.
    cdef bint thin = n_rows < 4 or (4 * n_out <= LANES + 4 and n_in >= 16 * n_out)
    cdef bint by_dots = thin and weights.flags.c_contiguous
    cdef const real[:, ::1] W = weights if by_dots else np.ascontiguousarray(weights.T)
    outputs = np.empty((n_rows, n_out), real_dtype())
    cdef real[:, ::1] out = outputs
    cdef Affine job = Affine(
        matrix(&X[0, 0], n_rows, n_in), matrix(&out[0, 0], n_rows, n_out),
        Table(&W[0, 0], REALS, W.shape[1]), &bias[0], max(48, 8192 // (n_in + n_out)), by_dots,
    )
    with nogil:
        team.run(
            affine_block, &job, ceil_div(n_rows, job.block),
            n_rows * (n_in + 8.0) * (n_out + 8.0), PANEL_BYTES,
        )
    return outputs


cdef void affine_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Affine job = (<Affine*>argument)[0]
    cdef Py_ssize_t i, j, n_in = job.X.columns, n_out = job.out.columns
    cdef Py_ssize_t first = chunk * job.block, rows = min(job.block, job.X.rows - first)
    cdef const real* x = job.X.data + first * n_in
    cdef real* out = job.out.data + first * n_out
    if job.by_dots:
        for i in range(rows):
            for j in range(n_out):
                out[i * n_out + j] = job.bias[j] + dot(
                    x + i * n_in, <const real*>job.weights.data + j * n_in, n_in
                )
        return
    # Each copy doubles the rows that hold the bias.
    memcpy(out, job.bias, n_out * sizeof(real))
    i = 1
    while i < rows:
        memcpy(out + i * n_out, out, min(i, rows - i) * n_out * sizeof(real))
        i *= 2
    add_table_product(
        matrix(out, rows, n_out), matrix(x, rows, n_in), &job.weights, 0, <real*>worker.scratch,
        worker,
    )


cdef struct Update:
    real* out
    Matrix a
    Table b
    real keep
    Py_ssize_t n_tiles


def update_symmetric(
    real[:, ::1] out, real keep, const real[:, ::1] A, const real[:, ::1] B, Team team not None
):
    """out = keep out + A B, where both are symmetric. If keep is 0, out is not read."""
    cdef Py_ssize_t n = out.shape[0], n_tiles = ceil_div(n, TILE)
    cdef Update job = Update(
        &out[0, 0], matrix(&A[0, 0], n, A.shape[1]), Table(&B[0, 0], REALS, n), keep, n_tiles
    )
    with nogil:
        team.run(
            update_tile, &job, n_tiles * n_tiles, (A.shape[1] + 32.0) * n * n,
            PANEL_BYTES + TILE * TILE * sizeof(real),
        )


cdef void update_tile(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Update job = (<Update*>argument)[0]
    cdef Py_ssize_t i, j, n = job.a.rows
    cdef Py_ssize_t top = chunk // job.n_tiles * TILE, left = chunk % job.n_tiles * TILE
    if left < top:
        return
    cdef Matrix tile = matrix(
        <real*>(<char*>worker.scratch + PANEL_BYTES),
        min(<Py_ssize_t>TILE, n - top), min(<Py_ssize_t>TILE, n - left),
    )
    cdef real* row
    memset(tile.data, 0, tile.rows * tile.columns * sizeof(real))
    add_table_product(
        tile, matrix(job.a.data + top * job.a.columns, tile.rows, job.a.columns), &job.b, left,
        <real*>worker.scratch, worker,
    )
    for i in range(tile.rows):
        row = tile.data + i * tile.columns
        if job.keep:
            for j in range(tile.columns):
                row[j] += job.keep * job.out[(top + i) * n + left + j]
        if left == top:
            for j in range(i):
                row[j] = tile.data[j * tile.columns + i]
        memcpy(job.out + (top + i) * n + left, row, tile.columns * sizeof(real))
    if left > top:
        copy_matrix(
            Matrix(job.out + left * n + top, tile.columns, tile.rows, n, 1), transposed(tile)
        )
