"""Winner-take-all: the nearest prototypes of each row, and the sums of the rows that each won.

Prototypes are given in the `space` (see distances.pxd), and results are in it too.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t
from libc.string cimport memcpy

from fastnn._kernels.competitive.distances cimport (
    MANHATTAN, Rows, Table, aligned, fill_panels, first_least, make_rows, tabulate, view_rows,
)
from fastnn._kernels.competitive.screen cimport (
    BLOCK, UNSCREENED, Screen, make_screen, round_units, rounded_step, screen_block, screen_bytes,
    survey_units, workspace_bytes,
)
from fastnn._kernels.competitive.unit_sums cimport Sums, sum_chunk
from fastnn._kernels.primitives.integers cimport bits_equal
from fastnn._kernels.primitives.vectors cimport (
    LANES, VECTOR_BYTES, ceil_div, dot, less, load, optional, padded, real, real_dtype, splat,
    store, vec, vmax, vmin, where,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    CHUNK_COST = 1000000
    SCREEN_COST = 64  # vector operations for a row, however few the units and columns
    NARROW_ROWS = 64


cdef struct Search:
    Rows rows
    Screen screen
    const real* prototypes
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
    cdef Py_ssize_t width = X.shape[1]
    if search.n_units * (width + 3) + 2 * LANES * width < SCREEN_COST * LANES:
        search.prototypes, search.unscreened = &prototypes[0, 0], False
        with nogil:
            team.run(
                narrow_chunk, &search, ceil_div(search.rows.count, search.chunk_rows),
                search.rows.count * row_cost(&search) / 2,
                NARROW_ROWS * (2 * width + search.n_units) * sizeof(real),
            )
    elif search.rows.metric == MANHATTAN or not screen_rows(&search, prototypes, team):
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
    cdef Py_ssize_t n_units = search.n_units, width = search.rows.width
    cdef unsigned char[::1] memory = np.empty(screen_bytes(n_units, width), np.uint8)
    search.screen = make_screen(prototypes, search.rows.metric, &memory[0])
    search.unscreened = False
    with nogil:
        if not survey_units(&search.screen):
            return False
        team.run(
            round_chunk, &search.screen, search.screen.n_vectors, 16.0 * n_units * width,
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
    cdef const real* ahead
    cdef int32_t* units
    cdef real* measures
    while row < end:
        count = min(end - row, <Py_ssize_t>BLOCK)
        x = view_rows(&s.rows, row, count, buffer)
        ahead = s.rows.data + (row + count) * s.rows.width
        units, measures = s.units + s.k * row, s.measures + s.k * row
        if s.k == 1:
            screen_block(&s.screen, memory, x, count, ahead, 1, units, measures)
        else:
            screen_block(&s.screen, memory, x, count, ahead, 2, units, measures)
        for i in range(row * s.k, (row + count) * s.k):
            if s.units[i] == UNSCREENED:
                s.units[i - i % s.k], s.unscreened = UNSCREENED, True
        row += count


cdef void narrow_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """For few units and columns: the rows lie across the lanes, and try each unit in turn."""
    cdef Search* s = <Search*>job
    cdef Py_ssize_t i, count, width = s.rows.width, row = chunk * s.chunk_rows
    cdef Py_ssize_t end = min(row + s.chunk_rows, s.rows.count)
    cdef real* panels = <real*>worker.scratch
    cdef real* buffer = panels + NARROW_ROWS * width
    cdef real* table = buffer + NARROW_ROWS * width
    while row < end:
        count = min(end - row, <Py_ssize_t>NARROW_ROWS)
        fill_panels(panels, view_rows(&s.rows, row, count, buffer), count, width)
        tabulate(
            Table(table, s.prototypes, panels, NARROW_ROWS, s.n_units, count, width),
            s.rows.metric, False,
        )
        for i in range(ceil_div(count, LANES)):
            record_lanes(s, row + i * LANES, end, table + i * LANES)
        row += count


cdef inline void record_lanes(
    Search* s, Py_ssize_t row, Py_ssize_t end, const real* table
) noexcept nogil:
    cdef vec first = splat(UNSCREENED), second = first, best = splat(INFINITY), next_best = best
    cdef vec found
    cdef real[4][16] lanes
    cdef Py_ssize_t i, rank, k = s.k
    for i in range(s.n_units):
        found = load(table + i * NARROW_ROWS)
        second = where(less(found, best), first, where(less(found, next_best), splat(i), second))
        first = where(less(found, best), splat(i), first)
        next_best, best = vmin(vmax(found, best), next_best), vmin(found, best)
    if bits_equal(first if k == 1 else second, splat(UNSCREENED)):
        first, s.unscreened = splat(UNSCREENED), True
    store(lanes[0], first)
    store(lanes[1], second)
    store(lanes[2], best)
    store(lanes[3], next_best)
    for rank in range(k):
        for i in range(min(end - row, <Py_ssize_t>LANES)):
            s.units[(row + i) * k + rank] = <int32_t>lanes[rank][i]
            s.measures[(row + i) * k + rank] = lanes[2 + rank][i]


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
