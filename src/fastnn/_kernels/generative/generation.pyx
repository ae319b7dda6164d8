"""Rows generated from codes, and the paper's plain descent from rows back to codes."""

import numpy as np

from libc.math cimport log, sqrt
from libc.stdint cimport uint64_t

from fastnn._kernels.common.patterns cimport Patterns, read_patterns
from fastnn._kernels.common.stack cimport (
    Stack, activate, block_rows, forward, last_layer, make_stack, transpose_weights,
)
from fastnn._kernels.common.streams cimport draw
from fastnn._kernels.generative.errors cimport Block, block_size, explain, make_block
from fastnn._kernels.primitives.vectors cimport (
    LANES, add_scaled, ceil_div, clip_at_zero, copy_vector, load_upto, real, real_dtype, splat,
    store_upto, vec, vsum,
)
from fastnn._kernels.team cimport Team, Worker, interrupted

cdef enum:
    PATH_ROWS = 24
    RUN = 2048


cdef struct Generation:
    Stack stack
    const real* codes
    const real* offset
    const real* scale
    real* rows
    Py_ssize_t n_rows
    bint finite


def generate(
    const Py_ssize_t[:, ::1] layout,
    const real[::1] weights,
    const real[:, ::1] codes,
    const real[::1] offset,
    const real[::1] scale,
    Team team not None,
):
    """offset + scale output for each code, and whether all of that is finite."""
    cdef Stack stack = make_stack(layout, &weights[0])
    rows = np.empty((codes.shape[0], stack.n_out), real_dtype())
    cdef real[:, ::1] out = rows
    cdef Generation job = Generation(
        stack, &codes[0, 0], &offset[0], &scale[0], &out[0, 0], codes.shape[0], True
    )
    with nogil:
        team.run(
            generate_block, &job, ceil_div(job.n_rows, block_rows(&stack)),
            job.n_rows * (stack.n_weights + 16.0 * stack.n_units),
            block_rows(&stack) * stack.n_units * sizeof(real),
        )
    return rows, job.finite


cdef void generate_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Generation job = (<Generation*>argument)[0]
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t i, j, first = chunk * block_rows(stack), n = stack.n_out
    cdef Py_ssize_t n_rows = min(block_rows(stack), job.n_rows - first)
    cdef real* outputs = last_layer(stack, <real*>worker.scratch, n_rows)
    cdef vec x
    forward(stack, job.codes + first * stack.n_in, n_rows, <real*>worker.scratch)
    activate(outputs, n_rows * n, stack.layers[stack.depth - 1].activation)
    for i in range(n_rows):
        j = 0
        while j < n:
            x = load_upto(outputs + i * n + j, n - j) * load_upto(job.scale + j, n - j)
            x += load_upto(job.offset + j, n - j)
            store_upto(job.rows + (first + i) * n + j, x, n - j)
            j += LANES
    if not all_finite(job.rows + first * n, n_rows * n):
        (<Generation*>argument).finite = False


cdef struct Noise:
    real* values
    const real* deviations
    Py_ssize_t size, n_columns
    uint64_t seed


def add_noise(real[:, ::1] rows, const real[::1] deviations, uint64_t seed, Team team not None):
    """Gaussian noise, by Marsaglia's polar method. Each run of values has a stream of its own."""
    cdef Py_ssize_t n = rows.shape[1]
    cdef Noise job = Noise(&rows[0, 0], &deviations[0], rows.shape[0] * n, n, seed)
    with nogil:
        team.run(add_to_run, &job, ceil_div(job.size, RUN), 300.0 * job.size, 0)


cdef void add_to_run(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Noise job = (<Noise*>argument)[0]
    cdef Py_ssize_t i, n = 0, first = chunk * RUN, size = min(<Py_ssize_t>RUN, job.size - first)
    cdef Py_ssize_t column = first % job.n_columns
    cdef uint64_t bits, stream = job.seed + chunk
    cdef double[RUN] points
    cdef double square
    stream = draw(&stream)
    while n < size:
        bits = draw(&stream)
        points[n] = (<int>bits + 0.5) / 2147483648.0
        points[n + 1] = (<int>(bits >> 32) + 0.5) / 2147483648.0
        n += 2 * (points[n] * points[n] + points[n + 1] * points[n + 1] < 1)
    for i in range(0, n, 2):
        square = points[i] * points[i] + points[i + 1] * points[i + 1]
        square = sqrt(-2 * log(square) / square)
        points[i], points[i + 1] = square * points[i], square * points[i + 1]
    for i in range(size):
        job.values[first + i] += job.deviations[column] * points[i]
        column = column + 1 if column + 1 < job.n_columns else 0


cdef struct Descent:
    Stack stack
    Patterns patterns
    real* path
    Py_ssize_t n_steps
    const real* start
    real step, code_alpha
    bint positive, finite


def descend(
    const Py_ssize_t[:, ::1] layout,
    const real[::1] weights,
    patterns,
    const real[::1] start,
    real[:, :, ::1] path,
    double step,
    double code_alpha,
    bint positive,
    Team team not None,
):
    """Fill `path` with the start, and each row's code after each step. Says if all is finite."""
    cdef Descent job = Descent(
        make_stack(layout, &weights[0]), read_patterns(patterns), &path[0, 0, 0], path.shape[0] - 1,
        &start[0], step, code_alpha, positive, True,
    )
    cdef real[::1] transposes = np.empty(job.stack.n_weights, real_dtype())
    job.stack.transposes = &transposes[0]
    with nogil:
        transpose_weights(&job.stack, 0)
        team.run(
            descend_block, &job, ceil_div(path.shape[1], PATH_ROWS),
            path.shape[0] * path.shape[1] * (2.0 * job.stack.n_weights + 24 * job.stack.n_units),
            block_size(&job.stack, PATH_ROWS) * sizeof(real),
        )
    return job.finite


cdef void descend_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Descent* job = <Descent*>argument
    cdef Py_ssize_t i, _step, k = job.stack.n_in, first = chunk * PATH_ROWS
    cdef Py_ssize_t n = min(<Py_ssize_t>PATH_ROWS, job.patterns.n_rows - first)
    cdef Py_ssize_t[PATH_ROWS] rows
    cdef Block block = make_block(&job.stack, n, <real*>worker.scratch)
    cdef real* reached = job.path + first * k
    for i in range(n):
        rows[i] = first + i
        copy_vector(block.codes + i * k, job.start, k)
    copy_vector(reached, block.codes, n * k)
    for _step in range(job.n_steps):
        if interrupted(worker):
            return
        explain(&job.stack, &job.patterns, rows, n, block, 0)
        add_scaled(block.gradients, block.gradients, job.code_alpha, block.codes, n * k)
        add_scaled(block.codes, block.codes, -job.step, block.gradients, n * k)
        if not (all_finite(block.codes, n * k) and all_finite(block.costs, n)):
            job.finite = False
            return
        if job.positive:
            clip_at_zero(block.codes, n * k)
        reached += job.patterns.n_rows * k
        copy_vector(reached, block.codes, n * k)


cdef inline bint all_finite(const real* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec zeros = splat(0)
    for i in range(ceil_div(n, LANES)):
        zeros += load_upto(x + i * LANES, n - i * LANES) * splat(0)
    return vsum(zeros) == 0
