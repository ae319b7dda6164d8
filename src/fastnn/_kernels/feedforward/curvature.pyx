"""Second derivatives of a multilayer network's mean loss: Gauss-Newton's J'J, and the Hessian."""

from libc.stdlib cimport free
from libc.string cimport memset

from fastnn._kernels.common.buffers cimport allocate
from fastnn._kernels.common.products cimport Matrix, copy_matrix
from fastnn._kernels.common.stack cimport Stack, transpose_weights
from fastnn._kernels.feedforward.examples cimport block_size, read_examples, read_stack
from fastnn._kernels.feedforward.hessian cimport HESSIAN_BLOCK, differentiate_by_unit
from fastnn._kernels.feedforward.jacobian cimport Curvature, deltas_size, fill_jacobian
from fastnn._kernels.feedforward.pairs cimport lay_out_sums, plan_pairs, sum_pairs
from fastnn._kernels.primitives.vectors cimport LANES, add_scaled, ceil_div, real
from fastnn._kernels.team cimport Team


def gauss_newton(layout, weights, examples, real[:, ::1] out, Team team not None):
    """out = the mean of J' L J over the examples.

    J holds the derivatives of an example's outputs by the weights, and L the second derivatives of
    its loss by the outputs. J itself is never formed.
    """
    cdef Curvature job = prepare(layout, weights, examples, out)
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t part, n = stack.n_weights, scratch = plan_pairs(&job)
    job.sums = allocate(job.n_parts * job.size + n)
    try:
        with nogil:
            stack.transposes = job.sums + job.n_parts * job.size
            transpose_weights(stack, 1)
            team.run(
                sum_pairs, &job, job.n_parts * job.n_slices,
                job.examples.n_rows * (2.0 * job.size + 1000 * stack.n_out), scratch * sizeof(real),
            )
            for part in range(1, job.n_parts):
                add_scaled(job.sums, job.sums, 1, job.sums + part * job.size, job.size)
            team.run(lay_out_sums, &job, stack.n_units, 20.0 * n * n, n * sizeof(Py_ssize_t))
            mirror(job.out, n)
    finally:
        free(job.sums)


def jacobian(layout, weights, examples, real[:, ::1] out, Team team not None):
    """out = the matrix whose out' out is `gauss_newton`, with a row for each example and output."""
    cdef Curvature job = prepare(layout, weights, examples, out)
    job.block = min(job.block, 24)
    with nogil:
        team.run(
            fill_jacobian, &job, ceil_div(job.examples.n_rows, job.block),
            10.0 * out.shape[0] * out.shape[1],
            (deltas_size(&job) + out.shape[1] + LANES) * sizeof(real),
        )


def hessian(layout, weights, examples, real[:, ::1] out, Team team not None):
    """out = the second derivatives of the mean loss by the weights."""
    cdef Curvature job = prepare(layout, weights, examples, out)
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t n = stack.n_weights
    memset(job.out, 0, n * n * sizeof(real))
    stack.transposes = allocate(n)
    try:
        with nogil:
            transpose_weights(stack, 1)
            team.run(
                differentiate_by_unit, &job, stack.n_units,
                job.examples.n_rows * (n + 10.0 * stack.n_units) * n,
                (3 * block_size(stack, HESSIAN_BLOCK) + HESSIAN_BLOCK * (n + 32)) * sizeof(real),
            )
            mirror(job.out, n)
    finally:
        free(stack.transposes)


cdef Curvature prepare(layout, weights, examples, real[:, ::1] out) except *:
    cdef Stack stack = read_stack(layout, weights)
    cdef Py_ssize_t block = max(min(500_000 // (stack.n_out * stack.n_units), 256), 1)
    return Curvature(stack, read_examples(examples), &out[0, 0], block, NULL, 0, 1, 1)


cdef void mirror(real* square, Py_ssize_t n) noexcept nogil:
    """Copy the upper triangle to the lower."""
    cdef Py_ssize_t i, j, band, height
    for band in range(0, n, 16):
        height = min(n - band, 16)
        copy_matrix(
            Matrix(square + band * n, height, band, n, 1), Matrix(square + band, height, band, 1, n)
        )
        for i in range(band, band + height):
            for j in range(band, i):
                square[i * n + j] = square[j * n + i]
