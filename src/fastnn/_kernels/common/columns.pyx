"""Single passes over a table: checking it, and summing its rows or columns up."""

import numpy as np

from libc.math cimport INFINITY

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.largest cimport place_of_largest
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, equal, load_upto, optional, real, specialized_void, splat, vec, vsum, where,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef extern from *:
    ctypedef double* unaliased "double* __restrict"

cdef enum:
    CHUNK_VALUES = 32768
    MOST_SUMS = 64
    COST_PER_VALUE = 8


cdef struct Scan:
    const real* values
    Py_ssize_t size
    bint allow_nan, finite


def all_finite(const real[:, ::1] X, bint allow_nan, Team team not None):
    """Whether X has no infinity and, unless that is allowed, no NaN."""
    cdef Scan scan = Scan(&X[0, 0], X.shape[0] * X.shape[1], allow_nan, True)
    with nogil:
        team.run(
            scan_chunk, &scan, ceil_div(scan.size, CHUNK_VALUES), COST_PER_VALUE * scan.size, 0
        )
    return scan.finite


cdef void scan_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Scan* scan = <Scan*>job
    cdef Py_ssize_t i = chunk * CHUNK_VALUES, end = min(i + CHUNK_VALUES, scan.size)
    cdef vec x, zeros = splat(0)
    while i < end:
        x = load_upto(scan.values + i, end - i)
        if scan.allow_nan:
            x = where(equal(x, x), x, splat(0))
        zeros += x - x
        i += LANES
    if vsum(zeros) != 0:
        scan.finite = False


cdef struct Contest:
    const real* X
    Py_ssize_t* winners
    Py_ssize_t n_rows, n_columns, n_chunks


def first_largest(const real[:, ::1] X, Team team not None):
    """The column of each row's largest value. X holds no NaN."""
    winners = np.empty(X.shape[0], np.intp)
    cdef Py_ssize_t size = X.shape[0] * X.shape[1]
    cdef Contest contest = Contest(
        &X[0, 0], <Py_ssize_t*>data_of(winners), X.shape[0], X.shape[1],
        ceil_div(size, CHUNK_VALUES),
    )
    with nogil:
        team.run(find_largest, &contest, contest.n_chunks, 4 * COST_PER_VALUE * size, 0)
    return winners


cdef void find_largest(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Contest c = (<Contest*>job)[0]
    cdef Py_ssize_t i, end = chunk_start(chunk + 1, c.n_chunks, c.n_rows)
    for i in range(chunk_start(chunk, c.n_chunks, c.n_rows), end):
        c.winners[i] = place_of_largest(c.X + i * c.n_columns, c.n_columns)


cdef struct Summary:
    const real* X
    const real* weights
    const double* origin
    double* partial
    Py_ssize_t size, n_columns, n_chunks


def column_sums(
    const real[:, ::1] X, const real[::1] weights, const double[::1] origin, Team team not None
):
    """Per column, with d = x - origin: sum w, sum w d, sum w d^2, min x and max x.

    NaN and rows of zero weight are left out. `weights` may be None.
    """
    cdef Py_ssize_t size = X.shape[0] * X.shape[1]
    cdef Py_ssize_t n_chunks = min(
        ceil_div(size, CHUNK_VALUES), ceil_div(X.shape[0], 64), <Py_ssize_t>MOST_SUMS
    )
    # Narrow rows are read several at once, as one row that fills the vectors.
    cdef bint folds = weights is None and X.shape[1] < 64 and size > 8192
    cdef Py_ssize_t fold = 16 if folds else 1
    cdef const double[::1] origins = origin if fold == 1 else np.tile(origin, fold)
    sums = np.zeros((n_chunks, 5, fold, X.shape[1]))
    sums[:, 3], sums[:, 4] = INFINITY, -INFINITY
    cdef Summary summary = Summary(
        &X[0, 0], optional(weights), &origins[0], <double*>data_of(sums), size, fold * X.shape[1],
        n_chunks,
    )
    with nogil:
        team.run(sum_chunk, &summary, n_chunks, 2 * COST_PER_VALUE * size, 0)
    return (*sums[:, :3].sum((0, 2)), sums[:, 3].min((0, 1)), sums[:, 4].max((0, 1)))


cdef void sum_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Summary s = (<Summary*>job)[0]
    cdef Py_ssize_t n = s.n_columns, n_rows = ceil_div(s.size, n)
    cdef Py_ssize_t row = chunk_start(chunk, s.n_chunks, n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, s.n_chunks, n_rows)
    cdef double* sums = s.partial + chunk * 5 * n
    cdef double weight
    while row < end and not (row % 1024 < 4 and interrupted(worker)):
        if row + 4 < end and not s.weights:
            add_rows(sums, s, row, 4, n, 1)
            row += 4
        else:
            weight = s.weights[row] if s.weights else 1
            if weight:
                add_rows(sums, s, row, 1, min(n, s.size - row * n), weight)
            row += 1


cdef inline specialized_void add_rows(
    unaliased sums, Summary s, Py_ssize_t first, int count, Py_ssize_t width, double weight
) noexcept nogil:
    cdef Py_ssize_t i, j, n = s.n_columns
    cdef const real* X = s.X + first * n
    cdef double x, d, seen, total, squares, low, high
    for j in range(width):
        seen = total = squares = 0
        for i in range(count):
            d = X[i * n + j] - s.origin[j]
            seen += 1 if d == d else 0
            d = d if d == d else 0
            total, squares = total + d, squares + d * d
        sums[j] += weight * seen
        sums[n + j] += weight * total
        sums[2 * n + j] += weight * squares
    for j in range(width):
        low, high = sums[3 * n + j], sums[4 * n + j]
        for i in range(count):
            x = X[i * n + j]
            low, high = x if x < low else low, x if x > high else high
        sums[3 * n + j], sums[4 * n + j] = low, high
