"""Winner-take-all: the nearest prototypes of each row, and the sums of the rows that each won.

Prototypes are given in the `space` (see distances.pxd), and results are in it too.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int16_t, int32_t
from libc.string cimport memcpy

from fastnn._kernels.distances cimport (
    DOT, MANHATTAN, Rows, Table, aligned, fill_panels, first_least, make_rows, prefetch_row,
    squared_distance, tabulate, view_rows,
)
from fastnn._kernels.integers cimport INT_LANES, ivec
from fastnn._kernels.screen cimport (
    BLOCK, UNSCREENED, Screen, round_units, rounded_step, screen_block, workspace_bytes,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted
from fastnn._kernels.vectors cimport (
    VECTOR_BYTES, add_scaled, ceil_div, dot, optional, padded, real, real_dtype,
)

cdef enum:
    CHUNK_COST = 1000000
    BATCH = 512  # rows whose winners are sifted at a time


cdef struct Search:
    Rows rows
    Screen screen
    const real* panels
    Py_ssize_t n_units, chunk_rows, k
    int32_t* units
    real* measures
    bint unscreened


cdef Search make_search(const real[:, ::1] X, space, Py_ssize_t n_units) except *:
    cdef Search search
    search.rows, search.n_units, search.units = make_rows(X, space), n_units, NULL
    search.chunk_rows = BLOCK * ceil_div(CHUNK_COST, <Py_ssize_t>(BLOCK * row_cost(&search)))
    return search


cdef inline double row_cost(const Search* search) noexcept nogil:
    return (search.n_units + 32.0) * (search.rows.width + 8)


def nearest(
    const real[:, ::1] X, space, const real[:, ::1] prototypes, int k, Team team not None
):
    """The k (1 or 2) nearest units of each row, lowest first on a tie, and their measures."""
    units, measures = np.empty((len(X), k), np.int32), np.empty((len(X), k), real_dtype())
    cdef int32_t[:, ::1] unit_view = units
    cdef real[:, ::1] measure_view = measures
    cdef Search search = make_search(X, space, prototypes.shape[0])
    search.k, search.units, search.measures = k, &unit_view[0, 0], &measure_view[0, 0]
    if search.rows.metric == MANHATTAN or not screen_rows(&search, prototypes, team):
        units.fill(UNSCREENED)
        search.unscreened = True
    if search.unscreened:
        tabulate_rows(&search, prototypes, team)
    return units, measures


def all_measures(const real[:, ::1] X, space, const real[:, ::1] prototypes, Team team not None):
    """The measure between every row and every prototype."""
    measures = np.empty((len(X), len(prototypes)), real_dtype())
    cdef real[:, ::1] view = measures
    cdef Search search = make_search(X, space, prototypes.shape[0])
    search.measures = &view[0, 0]
    tabulate_rows(&search, prototypes, team)
    return measures


cdef bint screen_rows(Search* search, const real[:, ::1] prototypes, Team team) except -1:
    """Search by the screen, unless the prototypes are too far apart for it."""
    cdef Py_ssize_t unit, n_units = search.n_units, width = search.rows.width
    cdef Py_ssize_t n_vectors = ceil_div(n_units, INT_LANES), n_pairs = ceil_div(width, 2)
    cdef real[::1] centre = np.zeros(width + n_units, real_dtype())
    cdef unsigned char[::1] pairs = np.empty((n_vectors * n_pairs + 1) * VECTOR_BYTES, np.uint8)
    cdef real* squares = &centre[width]
    cdef real largest = 1e-30
    with nogil:
        for unit in range(0 if search.rows.metric == DOT else n_units):
            add_scaled(&centre[0], &centre[0], 1.0 / n_units, &prototypes[unit, 0], width)
        for unit in range(n_units):
            squares[unit] = squared_distance(&prototypes[unit, 0], &centre[0], width)
            if not squares[unit] < 1e30:
                return False
            largest = max(largest, squares[unit])
        for unit in range(n_units):
            squares[unit] /= 2 * largest
        search.unscreened = False
        search.screen = Screen(
            &prototypes[0, 0], &centre[0], squares,
            <ivec*>aligned(&pairs[0]),
            sqrt(largest), n_units, n_vectors, width, n_pairs, search.rows.metric,
        )
        team.run(
            round_chunk, &search.screen, n_vectors, 16.0 * n_units * width,
            rounded_step(width) * sizeof(int16_t),
        )
        team.run(
            screen_chunk, search, ceil_div(search.rows.count, search.chunk_rows),
            search.rows.count * row_cost(search) / 2,
            padded(BLOCK * width) * sizeof(real) + workspace_bytes(&search.screen),
        )
    return True


cdef void round_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    round_units(<Screen*>job, chunk, <int16_t*>worker.scratch)


cdef void screen_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Search* s = <Search*>job
    cdef real* buffer = <real*>worker.scratch
    cdef void* memory = buffer + padded(BLOCK * s.rows.width)
    cdef Py_ssize_t i, count, row = chunk * s.chunk_rows
    cdef Py_ssize_t end = min(row + s.chunk_rows, s.rows.count)
    cdef const real* x
    while row < end:
        count = min(end - row, <Py_ssize_t>BLOCK)
        x = view_rows(&s.rows, row, count, buffer)
        if s.k == 1:
            screen_block(&s.screen, memory, x, count, 1, s.units + row, s.measures + row)
        else:
            screen_block(&s.screen, memory, x, count, 2, s.units + 2 * row, s.measures + 2 * row)
        for i in range(row * s.k, (row + count) * s.k):
            if s.units[i] == UNSCREENED:
                s.units[i - i % s.k], s.unscreened = UNSCREENED, True
        row += count


cdef int tabulate_rows(Search* search, const real[:, ::1] prototypes, Team team) except -1:
    """Measure the unscreened rows against every unit, or all rows if no winners are wanted."""
    cdef Py_ssize_t width = search.rows.width, lanes = padded(search.n_units)
    cdef unsigned char[::1] memory = np.empty(lanes * width * sizeof(real) + VECTOR_BYTES, np.uint8)
    cdef real* panels = <real*>aligned(&memory[0])
    with nogil:
        fill_panels(panels, &prototypes[0, 0], search.n_units, width)
        search.panels = panels
        team.run(
            tabulate_chunk, search, ceil_div(search.rows.count, search.chunk_rows),
            search.rows.count * row_cost(search), BLOCK * (lanes + width) * sizeof(real),
        )
    return 0


cdef void tabulate_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Search* s = <Search*>job
    cdef Py_ssize_t width = s.rows.width, lanes = padded(s.n_units)
    cdef real* table = <real*>worker.scratch
    cdef Py_ssize_t i, count, row = chunk * s.chunk_rows
    cdef Py_ssize_t end = min(row + s.chunk_rows, s.rows.count)
    cdef const real* x
    cdef real square
    while row < end:
        count = 0
        while count < min(end - row, <Py_ssize_t>BLOCK) and (
            not s.units or s.units[(row + count) * s.k] == UNSCREENED
        ):
            count += 1
        if count:
            x = view_rows(&s.rows, row, count, table + BLOCK * lanes)
            square = dot(x, x, count * width)
            tabulate(
                Table(table, x, s.panels, lanes, count, s.n_units, width),
                s.rows.metric, square != square,
            )
        for i in range(count):
            record(s, row + i, table + i * lanes)
        row += max(count, 1)


cdef inline void record(Search* s, Py_ssize_t row, real* measures) noexcept nogil:
    cdef Py_ssize_t i, unit
    if not s.units:
        memcpy(s.measures + row * s.n_units, measures, s.n_units * sizeof(real))
        return
    for i in range(row * s.k, (row + 1) * s.k):
        s.units[i] = unit = first_least(measures, s.n_units)
        s.measures[i], measures[unit] = measures[unit], INFINITY
        if s.k == 2:
            for unit in range(s.n_units, padded(s.n_units)):
                measures[unit] = INFINITY


cdef struct Sums:
    Rows rows
    const int32_t* units
    const real* weights
    double* totals
    Py_ssize_t n_units, n_columns, n_bands, n_groups
    bint gaps


def unit_sums(
    const real[:, ::1] X, space, const int32_t[::1] units, const real[::1] weights,
    Py_ssize_t n_units, bint gaps, Team team not None,
):
    """For each unit, in float64: the weighted sum of its rows, then their weight.

    If X has `gaps`, NaN is left out, and there is a weight for each column. `weights` may be None.
    """
    cdef Py_ssize_t width = X.shape[1], n_columns = 2 * width if gaps else width + 1
    # Bands of rows need a table each. Where that would cost too much, the units are shared out.
    cdef Py_ssize_t n_bands = min(max(X.shape[0] // (32 * n_units + 1024), 1), 16)
    cdef Py_ssize_t n_groups = ceil_div(8, n_bands) if X.shape[0] * width > 50000 else 1
    totals = np.zeros((n_bands, n_units, n_columns))
    cdef double[:, :, ::1] view = totals
    cdef Sums sums = Sums(
        make_rows(X, space), &units[0], optional(weights), &view[0, 0, 0],
        n_units, n_columns, n_bands, n_groups, gaps,
    )
    with nogil:
        team.run(
            sum_chunk, &sums, n_bands * n_groups, 10.0 * X.shape[0] * (width + 8),
            width * sizeof(real),
        )
    return totals.sum(axis=0) if n_bands > 1 else totals[0]


cdef void sum_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Sums s = (<Sums*>job)[0]
    cdef Py_ssize_t band = chunk // s.n_groups, group = chunk % s.n_groups
    cdef int32_t low = chunk_start(group, s.n_groups, s.n_units)
    cdef int32_t high = chunk_start(group + 1, s.n_groups, s.n_units)
    cdef Py_ssize_t first = chunk_start(band, s.n_bands, s.rows.count)
    cdef Py_ssize_t end = chunk_start(band + 1, s.n_bands, s.rows.count)
    cdef Py_ssize_t[BATCH] mine
    cdef Py_ssize_t i, row, count
    while first < end and not interrupted(worker):
        count = 0
        for row in range(first, min(first + BATCH, end)):
            mine[count] = row
            count += (low <= s.units[row]) & (s.units[row] < high)
        for i in range(count):
            if s.n_groups > 1:
                prefetch_row(&s.rows, mine[min(i + 4, count - 1)])
            row = mine[i]
            add_row(
                s.totals + (band * s.n_units + s.units[row]) * s.n_columns,
                view_rows(&s.rows, row, 1, <real*>worker.scratch),
                s.weights[row] if s.weights else 1, s.rows.width, s.gaps,
            )
        first += BATCH


cdef inline void add_row(
    double* total, const real* x, double weight, Py_ssize_t width, bint gaps
) noexcept nogil:
    cdef Py_ssize_t j
    if gaps:
        for j in range(width):
            total[j] += weight * (x[j] if x[j] == x[j] else 0)
            total[width + j] += weight if x[j] == x[j] else 0
    else:
        for j in range(width):
            total[j] += weight * x[j]
        total[width] += weight
