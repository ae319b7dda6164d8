"""The largest eigenvalues of a small symmetric matrix, with their vectors.

Householder's reflections make it a tridiagonal T. Bisection and inverse iteration then work on
all the wanted pairs at once, one to a lane.
"""

import numpy as np

from libc.math cimport copysign, sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from fastnn._kernels.common.buffers cimport allocate
from fastnn._kernels.common.products cimport sum_each
from fastnn._kernels.common.streams cimport draw
from fastnn._kernels.primitives.vectors cimport (
    LANES, MANTISSA_BITS, add_scaled, copy_vector, dot, first_lanes, less, load, padded, real,
    real_dtype, rescale, splat, store, vabs, vec, where,
)

cdef real EPSILON = 1.0 / (1ULL << MANTISSA_BITS)


cdef struct Problem:
    # The rows of A are `step` apart. Those of X and `pivots` are `width` long, a lane to a pair.
    Py_ssize_t n, step, k, width
    real* A
    real* diagonal
    real* beside
    real* spare
    real* values
    real* X
    real* pivots


def largest_eigenpairs(const real[:, ::1] matrix, Py_ssize_t k):
    """The first k, descending, of a positive semi-definite matrix. The vectors are columns."""
    cdef Py_ssize_t i, n = matrix.shape[0], step = padded(n) | LANES, width = padded(k)
    results = np.empty((n + 1, k), real_dtype())
    cdef real[:, ::1] out = results
    cdef real* room = allocate((step + 5) * step + (2 * n + 1) * width)
    cdef real* rest = room + (step + 5) * step
    cdef Problem p = Problem(
        n, step, k, width, room + 5 * step, room, room + step, room + 2 * step, rest, rest + width,
        rest + (n + 1) * width,
    )
    cdef real trace = 0
    with nogil:
        memset(room, 0, (step + 5) * step * sizeof(real))
        for i in range(n):
            trace += matrix[i, i]
        for i in range(n if trace > 1e-290 else 0):
            add_scaled(p.A + i * step, p.A + i * step, 1 / trace, &matrix[i, 0], n)
        tridiagonalize(p)
        bisect(p)
        iterate_inversely(p)
        for i in range(n - 2, -1, -1):
            remove(p, p.A + i * step, i + 1, 0)
        rescale(p.values, trace, k)
        for i in range(n + 1):
            copy_vector(&out[i, 0], p.values + i * width, k)
        free(room)
    return results[0], results[1:]


cdef void tridiagonalize(Problem p) noexcept nogil:
    """Row j of A becomes the u of the reflection I - u u' that clears it."""
    cdef Py_ssize_t i, j, n = p.n
    cdef real* v = p.spare  # the last reflection, A -= v w' + w v', is still to be made
    cdef real* w = v + p.step
    cdef real* Au = w + p.step
    cdef real* u
    cdef real length
    for j in range(n):
        u = p.A + j * p.step
        add_scaled(u + j, u + j, -v[j], w + j, n - j)
        add_scaled(u + j, u + j, -w[j], v + j, n - j)
        p.diagonal[j], v[j], w[j] = u[j], 0, 0
        memset(u, 0, (j + 1) * sizeof(real))
        length = sqrt(dot(u + j, u + j, n - j))
        if length > EPSILON * EPSILON:
            p.beside[j] = -copysign(length, u[j + 1])
            u[j + 1] -= p.beside[j]
            rescale(u + j, 1 / sqrt(length * abs(u[j + 1])), n - j)
        memset(Au, 0, p.step * sizeof(real))
        for i in range(j // LANES, padded(n) // LANES):
            update_band(p, i * LANES, v, w, u, Au)
        add_scaled(w + j, Au + j, -dot(u + j, Au + j, n - j) / 2, u + j, n - j)
        copy_vector(v + j, u + j, n - j)
        w[j] = 0


cdef inline void update_band(
    Problem p, Py_ssize_t top, const real* v, const real* w, const real* u, real* Au
) noexcept nogil:
    """Update a band of rows from the diagonal on, and add its part of A u, and its mirror's."""
    cdef vec[16] sums, v_band, w_band
    cdef vec a, v_part, w_part, u_part, mirrored
    cdef Py_ssize_t i, j = top
    cdef real* band = p.A + top * p.step
    for i in range(LANES):
        sums[i], v_band[i], w_band[i] = splat(0), splat(v[top + i]), splat(w[top + i])
    while j < p.n:
        v_part, w_part, u_part, mirrored = load(v + j), load(w + j), load(u + j), load(Au + j)
        for i in range(LANES):
            a = load(band + i * p.step + j) - v_band[i] * w_part - w_band[i] * v_part
            store(band + i * p.step + j, a)
            sums[i] += a * u_part
            mirrored += a * splat(u[top + i])
        if j > top:
            store(Au + j, mirrored)
        j += LANES
    store(Au + top, load(Au + top) + sum_each(sums))


cdef void factorize(Problem p, real* n_above) noexcept nogil:
    """The reciprocal pivots of T - value I. Their signs count the eigenvalues above the value."""
    cdef Py_ssize_t i, e
    cdef real* row = p.pivots
    cdef vec pivot, least = splat(EPSILON), one = splat(1), zero = splat(0)
    memset(n_above, 0, p.width * sizeof(real))
    for i in range(p.n):
        e = 0
        while e < p.width:
            pivot = splat(p.diagonal[i]) - load(p.values + e)
            if i:
                pivot -= splat(p.beside[i - 1] * p.beside[i - 1]) * load(row - p.width + e)
            pivot = where(less(vabs(pivot), least), least, pivot)
            store(row + e, one / pivot)
            store(n_above + e, load(n_above + e) + where(less(zero, pivot), one, zero))
            e += LANES
        row += p.width


cdef void bisect(Problem p) noexcept nogil:
    """The eigenvalues, which add up to 1."""
    cdef Py_ssize_t e
    cdef real move = 0.25
    for e in range(p.width):
        p.values[e] = 0.5
    while move > EPSILON / 2:
        factorize(p, p.spare)
        for e in range(p.width):
            p.values[e] += move if p.spare[e] > e else -move
        move /= 2


cdef void iterate_inversely(Problem p) noexcept nogil:
    """X becomes T's eigenvectors. Gram-Schmidt parts those whose values are close."""
    cdef Py_ssize_t i, e, _round, n = p.n, width = p.width
    cdef uint64_t stream = 0
    cdef real* X = p.X
    factorize(p, p.spare)
    for i in range(n * width):
        X[i] = <int>draw(&stream)
    for _round in range(3):
        for i in range(1, n):
            for e in range((i - 1) * width, i * width):
                X[e + width] -= p.beside[i - 1] * p.pivots[e] * X[e]
        for i in range(n - 1, -1, -1):
            for e in range(i * width, (i + 1) * width):
                X[e] = p.pivots[e] * (X[e] - (p.beside[i] * X[e + width] if i + 1 < n else 0))
        orthonormalize(p)
    orthonormalize(p)


cdef void orthonormalize(Problem p) noexcept nogil:
    cdef Py_ssize_t i, e
    cdef real* column = p.spare
    for e in range(p.k):
        for i in range(p.n):
            column[i] = p.X[i * p.width + e]
        rescale(column, 1 / sqrt(dot(column, column, p.n)), p.n)
        remove(p, column, 0, e + 1)
        for i in range(p.n):
            p.X[i * p.width + e] = column[i]


cdef void remove(Problem p, const real* u, Py_ssize_t top, Py_ssize_t left) noexcept nogil:
    """X -= u u' X, in the rows from `top` and the columns from `left`."""
    cdef Py_ssize_t i, e = left // LANES * LANES
    cdef vec even, odd
    cdef real* X
    while e < p.k:
        X, even, odd = p.X + e, splat(0), splat(0)
        for i in range(top, p.n):
            even, odd = odd, even + splat(u[i]) * load(X + i * p.width)
        even = where(first_lanes(left - e), splat(0), even + odd)
        for i in range(top, p.n):
            store(X + i * p.width, load(X + i * p.width) - splat(u[i]) * even)
        e += LANES
