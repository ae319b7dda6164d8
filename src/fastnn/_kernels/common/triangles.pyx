"""The steps of Cholesky's method and of substitution that are no large products."""

from libc.math cimport sqrt
from libc.string cimport memset

from fastnn._kernels.common.products cimport Matrix, matrix, multiply, transposed
from fastnn._kernels.common.views cimport at, part, view
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, load_upto, real, splat, store_upto, vec,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    BAND = 6  # rows that one tile of a product holds


cdef struct System:
    Matrix lower, sides
    Py_ssize_t width
    bint factorizing, definite


def factorize(block, Team team not None):
    """Overwrite a small symmetric block with the upper U of U'U, and say whether there is one."""
    cdef Matrix U = view(block)
    cdef System system = System(transposed(U), U, U.columns, True, True)
    run(&system, team)
    return system.definite


def substitute(lower, sides, Team team not None):
    """Overwrite `sides`, whose rows are contiguous, with the X of lower X = sides."""
    cdef System system = System(view(lower), view(sides), 4 * LANES, False, True)
    run(&system, team)


cdef int run(System* system, Team team) except -1 nogil:
    cdef Matrix sides = system.sides
    return team.run(
        solve_strip, system, ceil_div(sides.columns, system.width),
        16.0 / LANES * sides.rows * sides.rows * sides.columns, BAND * system.width * sizeof(real),
    )


cdef void solve_strip(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """Row by row. When factorising, the rows that are found are the columns of `lower`."""
    cdef System* system = <System*>argument
    cdef Matrix known, lower = system.lower
    cdef Matrix X = part(system.sides, 0, lower.rows, chunk * system.width, system.width)
    cdef Py_ssize_t i, j, k, top, left
    cdef real pivot
    cdef vec x
    for i in range(X.rows):
        top = i - i % BAND
        if i == top:
            known = matrix(<real*>worker.scratch, min(<Py_ssize_t>BAND, X.rows - i), X.columns)
            multiply(known, part(lower, top, BAND, 0, top), X, NULL)
        pivot = at(lower, i, i)[0]
        if system.factorizing:
            pivot -= at(known, i - top, i)[0]
            for k in range(top, i):
                pivot -= at(X, k, i)[0] * at(X, k, i)[0]
            if not pivot > 0:
                system.definite = False
                return
            pivot = sqrt(pivot)
        j = i // LANES * LANES if system.factorizing else 0
        while j < X.columns:
            left = X.columns - j
            x = load_upto(at(X, i, j), left) - load_upto(at(known, i - top, j), left)
            for k in range(top, i):
                x -= splat(at(lower, i, k)[0]) * load_upto(at(X, k, j), left)
            store_upto(at(X, i, j), x * splat(1 / pivot), left)
            j += LANES
        if system.factorizing:
            memset(at(X, i, 0), 0, i * sizeof(real))
            at(X, i, i)[0] = pivot
