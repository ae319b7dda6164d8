"""Finding the rows that have missing values, gathering them, and filling them in."""

import numpy as np

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.patterns cimport Patterns, read_patterns
from fastnn._kernels.common.products cimport Matrix, matrix, multiply
from fastnn._kernels.primitives.vectors cimport (
    LANES, add_scaled, ceil_div, copy_vector, dot, equal, load_upto, prefetch, real, real_dtype,
    splat, vec, vsum, where,
)
from fastnn._kernels.team cimport Task, Team, Worker, interrupted

cdef enum:
    BLOCK = 24


cdef struct Pass:
    Matrix X
    const void* given
    void* out
    Py_ssize_t n_rows, height


def sum_over_known(const real[:, ::1] X, const real[::1] values, Team team not None):
    """For each row, the sum of the columns' `values` where the row is finite."""
    return run_pass(sum_rows, X, &values[0], np.empty(X.shape[0]), team)


def take_rows(const real[:, ::1] X, const Py_ssize_t[::1] rows, Team team not None):
    return run_pass(copy_rows, X, &rows[0], np.empty((len(rows), X.shape[1]), real_dtype()), team)


cdef run_pass(Task task, const real[:, ::1] X, const void* given, out, Team team):
    cdef Py_ssize_t n = X.shape[1]
    cdef Pass job = Pass(matrix(&X[0, 0], len(X), n), given, data_of(out), len(out), 1 + 16384 // n)
    with nogil:
        team.run(task, &job, ceil_div(job.n_rows, job.height), job.n_rows * (8.0 * n + 100), 0)
    return out


cdef void sum_rows(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Pass job = (<Pass*>argument)[0]
    cdef Py_ssize_t i, j, n = job.X.columns
    cdef vec x, value, total
    for i in range(chunk * job.height, min((chunk + 1) * job.height, job.n_rows)):
        total, j = splat(0), 0
        while j < n:
            x = load_upto(job.X.data + i * n + j, n - j)
            value = load_upto(<const real*>job.given + j, n - j)
            total += where(equal(x - x, splat(0)), value, splat(0))
            j += LANES
        (<double*>job.out)[i] = vsum(total)


cdef void copy_rows(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Pass job = (<Pass*>argument)[0]
    cdef const Py_ssize_t* rows = <const Py_ssize_t*>job.given
    cdef Py_ssize_t i, n = job.X.columns
    for i in range(chunk * job.height, min((chunk + 1) * job.height, job.n_rows)):
        prefetch(job.X.data + rows[min(i + 16, job.n_rows - 1)] * n)
        copy_vector(<real*>job.out + i * n, job.X.data + rows[i] * n, n)


cdef struct Regression:
    Patterns patterns
    real* guesses
    Matrix first, second  # the covariance is their product; the second may have no data
    real ridge
    Py_ssize_t n_steps


def correct_guesses(
    patterns,
    real[:, ::1] guesses,
    const real[:, ::1] first,
    const real[:, ::1] second,
    double ridge,
    Py_ssize_t n_steps,
    Team team not None,
):
    """guess += C (C_known + ridge)^-1 (pattern - guess)_known, by conjugate gradients.

    C is first second, or `first` if `second` is None.
    """
    cdef Py_ssize_t n = first.shape[0], m = first.shape[1]
    cdef Regression job = Regression(
        read_patterns(patterns), &guesses[0, 0], matrix(&first[0, 0], n, m),
        matrix(NULL, m, n), ridge, n_steps,
    )
    if second is not None:
        job.second = matrix(&second[0, 0], m, n)
    with nogil:
        team.run(
            correct_block, &job, ceil_div(len(guesses), BLOCK),
            (m + 50.0) * n * n_steps * len(guesses), BLOCK * (3 * n + m) * sizeof(real),
        )


cdef void correct_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Regression job = (<Regression*>argument)[0]
    cdef Patterns p = job.patterns
    cdef Py_ssize_t i, j, at, _step, n = p.n_columns, m = job.first.columns
    cdef Py_ssize_t rows = min(<Py_ssize_t>BLOCK, p.n_rows - chunk * BLOCK)
    cdef const real* X = p.X + chunk * BLOCK * n
    cdef real* guesses = job.guesses + chunk * BLOCK * n
    cdef real* left = <real*>worker.scratch
    cdef real* direction = left + BLOCK * n
    cdef real* image = direction + BLOCK * n
    cdef Matrix middle = matrix(image + (BLOCK * n if job.second.data else 0), rows, m)
    cdef real[BLOCK] sizes
    cdef real x, step, before
    for i in range(rows):
        for j in range(n):
            x = (X[i * n + j] - p.offset[j]) * p.gain[j] - guesses[i * n + j]
            left[i * n + j] = x if x == x else 0
        sizes[i] = nonzero_dot(left + i * n, left + i * n, n)
    copy_vector(direction, left, rows * n)
    for _step in range(job.n_steps):
        if interrupted(worker):
            return
        multiply(middle, matrix(direction, rows, n), job.first, NULL)
        if job.second.data:
            multiply(matrix(image, rows, n), middle, job.second, NULL)
        for i in range(rows):
            at = i * n
            # The direction is zero in the gaps.
            step = sizes[i] / (
                nonzero_dot(direction + at, image + at, n)
                + job.ridge * dot(direction + at, direction + at, n)
            )
            for j in range(at, at + n):
                guesses[j] += step * image[j]
                x = left[j] - step * (image[j] + job.ridge * direction[j])
                left[j] = x if X[j] == X[j] else 0
            before, sizes[i] = sizes[i], nonzero_dot(left + at, left + at, n)
            add_scaled(direction + at, left + at, sizes[i] / before, direction + at, n)


cdef inline real nonzero_dot(const real* a, const real* b, Py_ssize_t n) noexcept nogil:
    """A row that is solved must not divide by zero."""
    return dot(a, b, n) + 1e-20
