"""Second derivatives of a multilayer network's mean loss: Gauss-Newton's J'J, and the Hessian."""

from libc.stdlib cimport free
from libc.string cimport memset

from fastnn._kernels.common.buffers cimport allocate
from fastnn._kernels.common.products cimport Matrix, copy_matrix
from fastnn._kernels.common.stack cimport Stack, transpose_weights
from fastnn._kernels.feedforward.examples cimport block_size, read_examples, read_stack
from fastnn._kernels.feedforward.hessian cimport HESSIAN_BLOCK, differentiate_by_unit
from fastnn._kernels.feedforward.jacobian cimport (
    BLOCKS_AT_ONCE, Curvature, add_strip, count_strips, fill_jacobian, jacobian_scratch,
    panels_size, sum_part, take_rows,
)
from fastnn._kernels.primitives.vectors cimport add_scaled, ceil_div, real
from fastnn._kernels.team cimport Team


def gauss_newton(layout, weights, examples, real[:, ::1] out, Team team not None):
    """out = the mean of J' L J over the examples.

    J holds the derivatives of an example's outputs by the weights, and L the second derivatives of
    its loss by the outputs. Only a few hundred rows of J exist at a time.
    """
    cdef Curvature job = prepare(layout, weights, examples, out)
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t part, n = stack.n_weights, n_rows = job.examples.n_rows
    job.block = max(min(max(16384 // n, 48), 192) // stack.n_out, 1)
    job.capacity = BLOCKS_AT_ONCE * job.block * stack.n_out + 1  # odd, to spread over the cache
    # Threads that each sum a J'J of their own need not pass J to one another.
    while job.n_parts < 16 and job.n_parts * max(4 * n, 1000) <= n_rows * stack.n_out and n < 1024:
        job.n_parts *= 2
    cdef Py_ssize_t size = panels_size(&job) if job.n_parts == 1 else (job.n_parts - 1) * n * n
    job.panels = job.parts = allocate(size + n)
    try:
        with nogil:
            stack.transposes = job.panels + size
            transpose_weights(stack, 1)
            if job.n_parts > 1:
                team.run(
                    sum_part, &job, job.n_parts, n_rows * stack.n_out * (0.5 * n * n + 1000),
                    (panels_size(&job) + jacobian_scratch(&job)) * sizeof(real),
                )
            while job.n_parts == 1 and job.first < n_rows:
                take_rows(&job, n_rows)
                team.run(
                    fill_jacobian, &job, ceil_div(job.rows, job.block),
                    job.rows * stack.n_out * (10.0 * n + 1000),
                    jacobian_scratch(&job) * sizeof(real),
                )
                team.run(add_strip, &job, count_strips(n), 0.5 * job.rows * stack.n_out * n * n, 0)
                job.first += job.rows
            for part in range(job.n_parts - 1):
                add_scaled(job.out, job.out, 1, job.parts + part * n * n, n * n)
            mirror(job.out, n)
    finally:
        free(job.parts)


def jacobian(layout, weights, examples, real[:, ::1] out, Team team not None):
    """out = the matrix whose out' out is `gauss_newton`, with a row for each example and output."""
    cdef Curvature job = prepare(layout, weights, examples, out)
    job.rows, job.block = job.examples.n_rows, 24
    with nogil:
        team.run(
            fill_jacobian, &job, ceil_div(job.rows, job.block), 10.0 * out.shape[0] * out.shape[1],
            jacobian_scratch(&job) * sizeof(real),
        )


def hessian(layout, weights, examples, real[:, ::1] out, Team team not None):
    """out = the second derivatives of the mean loss by the weights."""
    cdef Curvature job = prepare(layout, weights, examples, out)
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t n = stack.n_weights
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
    memset(&out[0, 0], 0, out.shape[0] * out.shape[1] * sizeof(real))
    return Curvature(stack, read_examples(examples), &out[0, 0], NULL, NULL, 1, 0, 0, 0, 0)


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
