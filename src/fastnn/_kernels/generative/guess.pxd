"""Where the inversion of one saturating layer starts, and with what inverse Hessian.

The activation is undone on the pattern itself, and the code found by least squares. A value
counts by the squared slope of the activation there, and by a small `floor` of its column's.
"""

from fastnn._kernels.common.patterns cimport Patterns
from fastnn._kernels.common.products cimport Matrix, dot_rows, matrix, multiply, multiply_add
from fastnn._kernels.common.stack cimport LOGISTIC, Stack
from fastnn._kernels.generative.definite cimport copy_padded, invert_definite
from fastnn._kernels.primitives.vectors cimport (
    LANES, add_scaled, equal, less, load_upto, padded, real, splat, store, vec, vmax, vmin, vsqrt,
    where,
)

cdef enum:
    GATHERED = 96  # columns added to the Hessian at a time


cdef struct Guess:
    const real* floor  # NULL if there is to be no guess
    const real* net  # the net input at the code that the guess is added to
    const real* hessian  # of the floors and the prior


cdef inline Py_ssize_t guess_size(const Stack* stack) noexcept nogil:
    return 2 * padded(stack.n_out) + (GATHERED + 3) * padded(stack.n_in)


cdef inline void make_guess(
    const Stack* stack, const Patterns* patterns, Py_ssize_t row, Guess guess, real* code,
    real* inverse, real* room,
) noexcept nogil:
    """Add the guess to `code`. `inverse` has padded rows."""
    cdef Py_ssize_t k = stack.n_in, n = stack.n_out, step = padded(k)
    cdef real* slopes = room
    cdef real* pulls = slopes + padded(n)
    cdef real* right = pulls + padded(n)
    cdef real* spare = right + step
    _undo_activation(stack, patterns, row, guess, slopes, pulls)
    dot_rows(right, matrix(stack.weights, k, n), pulls, 0)
    copy_padded(inverse, guess.hessian, k)
    _add_steep_columns(stack, slopes, inverse, spare)
    invert_definite(inverse, k, spare)
    multiply(matrix(spare, 1, step), matrix(right, 1, k), matrix(inverse, k, step), NULL)
    add_scaled(code, code, 1, spare, k)


cdef inline void _undo_activation(
    const Stack* stack, const Patterns* patterns, Py_ssize_t row, Guess guess, real* slopes,
    real* pulls,
) noexcept nogil:
    cdef bint logistic = stack.layers[0].activation == LOGISTIC
    cdef Py_ssize_t j = 0, left, n = stack.n_out
    cdef vec pattern, t, flat, slope, net, one = splat(1)
    while j < n:
        left = n - j
        pattern = load_upto(patterns.X + row * n + j, left) - load_upto(patterns.offset + j, left)
        pattern *= load_upto(patterns.gain + j, left)
        # A missing value becomes 1 here, and so has no slope.
        t = vmax(vmin(pattern + pattern - one if logistic else pattern, one), -one)
        flat = one - t * t
        # Close to artanh(t), but finite at the ends
        net = t * splat(2.2 if logistic else 1.1) / vsqrt(vsqrt(flat + splat(0.001)))
        slope = flat * splat(0.25 if logistic else 1)
        slope = where(less(splat(0.1), flat), slope, splat(0))
        net -= load_upto(guess.net + j, left)
        net *= slope * slope + load_upto(guess.floor + j, left)
        store(slopes + j, slope)
        store(pulls + j, where(equal(pattern, pattern), net, splat(0)))
        j += LANES


cdef inline void _add_steep_columns(
    const Stack* stack, const real* slopes, real* hessian, real* gathered
) noexcept nogil:
    """hessian += the sum of slope^2 w w' over the columns that are not saturated: often few."""
    cdef Py_ssize_t[GATHERED + 1] columns
    cdef Py_ssize_t i, v, m, j = 0, k = stack.n_in, step = padded(k)
    cdef vec weights
    while j < stack.n_out:
        m = 0
        while j < stack.n_out and m < GATHERED:
            columns[m] = j
            m += slopes[j] != 0
            j += 1
        for i in range(m):
            v = 0
            while v < k:
                weights = load_upto(stack.transposes + columns[i] * k + v, k - v)
                store(gathered + i * step + v, splat(slopes[columns[i]]) * weights)
                v += LANES
        multiply_add(
            matrix(hessian, k, step), Matrix(gathered, k, m, 1, step), matrix(gathered, m, step)
        )
