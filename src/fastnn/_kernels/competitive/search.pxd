"""The nearest units of a block of rows, by whichever way suits the numbers of units and columns."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from fastnn._kernels.competitive.distances cimport (
    DOT, EUCLIDEAN, MANHATTAN, Rows, Table, add_term, fill_panels, tabulate,
)
from fastnn._kernels.competitive.least cimport Least, Match, consider, first_least, none_yet
from fastnn._kernels.competitive.scores cimport BLOCK, Screen, workspace_bytes
from fastnn._kernels.competitive.screen cimport screen_block
from fastnn._kernels.primitives.vectors cimport (
    LANES, copy_vector, dot, equal, less, load, mask, padded, real, specialized_void, splat, store,
    vec, vmax, vmin, where,
)

cdef enum:
    NARROW, SCREEN, TABLE
    UNSCREENED = -1  # in place of a unit


cdef struct Search:
    Rows rows
    Screen screen
    const real* prototypes
    const real* panels  # for the table, which takes over the rows that the screen cannot
    Py_ssize_t n_units
    int way, k


cdef inline size_t search_bytes(const Search* s) noexcept nogil:
    cdef size_t table = BLOCK * (s.rows.width + padded(s.n_units)) * sizeof(real)
    return max(table, workspace_bytes(s.n_units, s.rows.width))


cdef inline bint search_block(
    const Search* s, real* memory, const real* x, Py_ssize_t n_rows, const real* ahead,
    int32_t* units, real* measures,
) noexcept nogil:
    """The k nearest units of up to BLOCK rows. False if that needs `panels` and there are none."""
    cdef Py_ssize_t i, n_left = 0, k = s.k
    cdef int[BLOCK] left
    cdef bint missed = False
    if s.way == NARROW:
        fill_panels(memory, x, n_rows, s.rows.width)
        for i in range(padded(n_rows) // LANES):
            _try_units(
                s, memory + i * LANES * s.rows.width, units + i * LANES * k,
                measures + i * LANES * k,
            )
        return True
    for i in range(2 * BLOCK):
        units[i], measures[i] = UNSCREENED, INFINITY
    if s.way == SCREEN and k == 1:
        screen_block(&s.screen, memory, x, n_rows, ahead, 1, units, measures)
    elif s.way == SCREEN:
        screen_block(&s.screen, memory, x, n_rows, ahead, 2, units, measures)
    for i in range(n_rows * k):
        missed |= units[i] == UNSCREENED
    if missed and s.panels:
        for i in range(n_rows):
            left[n_left] = i
            n_left += units[i * k + k - 1] == UNSCREENED
        _look_up(s, memory, x, left, n_left, units, measures)
    return not missed or s.panels != NULL


cdef inline void measure_block(
    const Search* s, real* table, const real* x, Py_ssize_t n_rows
) noexcept nogil:
    """The measures to every unit, in rows of whole vectors."""
    cdef real square = dot(x, x, n_rows * s.rows.width)
    tabulate(
        Table(table, x, s.panels, padded(s.n_units), n_rows, s.n_units, s.rows.width),
        s.rows.metric, square != square,
    )


cdef inline void _look_up(
    const Search* s, real* table, const real* x, const int* rows, Py_ssize_t n_rows,
    int32_t* units, real* measures,
) noexcept nogil:
    cdef Py_ssize_t i, width = s.rows.width, lanes = padded(s.n_units)
    cdef real* gathered = table + BLOCK * lanes
    if rows[n_rows - 1] >= n_rows:
        for i in range(n_rows):
            copy_vector(gathered + i * width, x + rows[i] * width, width)
        x = gathered
    measure_block(s, table, x, n_rows)
    for i in range(n_rows):
        take_least(
            table + i * lanes, s.n_units, s.k, units + rows[i] * s.k, measures + rows[i] * s.k
        )


cdef inline void take_least(
    real* values, Py_ssize_t n, int k, int32_t* units, real* least
) noexcept nogil:
    """The k least of n values, which are padded with values no smaller. Spoils them."""
    cdef Py_ssize_t rank, i
    cdef Least seen
    cdef Match found
    for rank in range(k):
        if rank:
            values[found.unit] = INFINITY
            for i in range(n, padded(n)):
                values[i] = INFINITY
        seen = none_yet()
        for i in range(padded(n) // LANES):
            consider(&seen, load(values + i * LANES), i * LANES)
        found = first_least(seen, n)
        units[rank], least[rank] = found.unit, values[found.unit]


cdef inline specialized_void _measure_four(
    const Search* s, const real* panel, Py_ssize_t first, int metric, vec* sums
) noexcept nogil:
    cdef Py_ssize_t j, width = s.rows.width
    cdef vec x, w
    cdef mask seen
    cdef int i
    for i in range(4):
        sums[i] = splat(0)
    for j in range(width):
        x = load(panel + j * LANES)
        seen = equal(x, x)
        x = where(seen, x, splat(0))
        for i in range(4):
            w = splat(s.prototypes[min(first + i, s.n_units - 1) * width + j])
            sums[i] = add_term(sums[i], x, where(seen, w, splat(0)), metric)


cdef inline void _try_units(
    const Search* s, const real* panel, int32_t* units, real* measures
) noexcept nogil:
    """For few units or columns: a panel of rows, which lie across the lanes, tries every unit."""
    cdef vec best = splat(INFINITY), next_best = best, first = splat(0), second = first
    cdef vec unit = splat(0), found
    cdef vec[4] sums
    cdef real[4][16] lanes
    cdef Py_ssize_t start
    cdef int i
    for start in range(0, s.n_units, 4):
        if s.rows.metric == DOT:
            _measure_four(s, panel, start, DOT, sums)
        elif s.rows.metric == MANHATTAN:
            _measure_four(s, panel, start, MANHATTAN, sums)
        else:
            _measure_four(s, panel, start, EUCLIDEAN, sums)
        for i in range(4):
            found = sums[i] if start + i < s.n_units else splat(INFINITY)
            if s.k == 2:
                second = where(less(found, next_best), unit, second)
                second = where(less(found, best), first, second)
                next_best = vmin(vmax(best, found), next_best)
            first, best = where(less(found, best), unit, first), vmin(found, best)
            unit += splat(1)
    store(lanes[0], first)
    store(lanes[1], second)
    store(lanes[2], best)
    store(lanes[3], next_best)
    if s.k == 1:
        for i in range(LANES):
            units[i], measures[i] = <int32_t>lanes[0][i], lanes[2][i]
    else:
        for i in range(LANES):
            units[2 * i], measures[2 * i] = <int32_t>lanes[0][i], lanes[2][i]
            units[2 * i + 1], measures[2 * i + 1] = <int32_t>lanes[1][i], lanes[3][i]
