"""Prototypes of which a step moves only one or two, laid out so that a step soon follows the last.

They lie `across` the lanes, in panels, if that takes fewer operations, and otherwise in rows. Those
are padded with zeros to whole vectors, like the data's rows: reading what part of a vector wrote
stalls the processor.
"""

from libc.math cimport INFINITY

from fastnn._kernels.competitive.distances cimport (
    EUCLIDEAN, Rows, add_term, aligned, copy_row, fill_panels, measure, prefetch_row, read_panels,
)
from fastnn._kernels.competitive.least cimport (
    Least, Match, consider, first_least, least_of, none_yet,
)
from fastnn._kernels.primitives.integers cimport bits_equal, lanes_of, lowest_bit
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, copy_vector, equal, load, padded, real, splat, store, vec, where,
)


cdef struct Movers:
    real* values
    real* measures  # to each unit from the row at hand
    real* spare  # infinity in the lanes that have no unit, and 0 in the others
    real* labels
    real* rows  # room for the row at hand and the next
    Py_ssize_t n_units, width, step
    bint across


cdef inline Py_ssize_t cycles_across(Py_ssize_t n_units, Py_ssize_t width) noexcept nogil:
    return (2 * ceil_div(n_units, LANES) + 1) * width


cdef inline Py_ssize_t cycles_along(Py_ssize_t n_units, Py_ssize_t width) noexcept nogil:
    return (n_units + 3) * (ceil_div(width, LANES) + 4) + 24


cdef inline bint are_few(Py_ssize_t n_units, Py_ssize_t width, int most_cycles) noexcept nogil:
    """Whether measuring every unit beats a way that takes these cycles and a few passes."""
    cdef Py_ssize_t cycles = min(cycles_across(n_units, width), cycles_along(n_units, width))
    return cycles < most_cycles + 14 * ceil_div(width, LANES)


cdef inline Py_ssize_t movers_size(Py_ssize_t n_units, Py_ssize_t width) noexcept nogil:
    return (padded(n_units) + 2) * padded(width) + 3 * padded(n_units) + LANES


cdef inline Movers make_movers(
    const real* prototypes, Py_ssize_t n_units, Py_ssize_t width, bint in_rows, real* zeros
) noexcept nogil:
    """A copy of the prototypes, in `movers_size` zeros."""
    cdef Movers m
    cdef Py_ssize_t unit
    m.n_units, m.width, m.step, m.measures = n_units, width, padded(width), <real*>aligned(zeros)
    m.spare, m.labels = m.measures + padded(n_units), m.measures + 2 * padded(n_units)
    m.rows = m.labels + padded(n_units)
    m.values = m.rows + 2 * m.step
    for unit in range(n_units, padded(n_units)):
        m.spare[unit] = INFINITY
    m.across = not in_rows and cycles_across(n_units, width) < cycles_along(n_units, width)
    if m.across:
        fill_panels(m.values, prototypes, n_units, width)
    for unit in range(0 if m.across else n_units):
        copy_vector(m.values + unit * m.step, prototypes + unit * width, width)
    return m


cdef inline void read_movers(real* prototypes, const Movers* m) noexcept nogil:
    cdef Py_ssize_t unit
    if m.across:
        read_panels(prototypes, m.values, m.n_units, m.width)
    for unit in range(0 if m.across else m.n_units):
        copy_vector(prototypes + unit * m.width, m.values + unit * m.step, m.width)


cdef inline const real* present(
    const Movers* m, const Rows* rows, const Py_ssize_t* order, Py_ssize_t step, Py_ssize_t n_steps
) noexcept nogil:
    """The row of a step, padded. Steps must come in turn, since each fetches the next one's row."""
    if step == 0:
        copy_row(rows, order[0], m.rows)
    prefetch_row(rows, order[min(step + 16, n_steps - 1)])
    copy_row(rows, order[min(step + 1, n_steps - 1)], m.rows + (~step & 1) * m.step)
    return m.rows + (step & 1) * m.step


cdef inline Match measure_all(const Movers* m, const real* x) noexcept nogil:
    """Fill `measures` with the squared distances, and return the first of the least."""
    cdef Py_ssize_t unit = 0
    cdef Match best = Match(0, INFINITY)
    cdef Least least = none_yet()
    cdef vec found
    cdef real square
    if m.across:
        while unit < m.n_units:
            found = _measure_panel(x, m.values + unit * m.width, m.width, load(m.spare + unit))
            store(m.measures + unit, found)
            consider(&least, found, unit)
            unit += LANES
        return first_least(least, m.n_units)
    for unit in range(m.n_units):  # by arithmetic, since a branch would be unpredictable
        m.measures[unit] = square = measure(x, m.values + unit * m.step, m.step, EUCLIDEAN)
        best.unit ^= (best.unit ^ unit) & -<Py_ssize_t>(square < best.measure)
        best.measure = min(best.measure, square)
    return best


cdef inline vec _measure_panel(
    const real* x, const real* panel, Py_ssize_t n, vec start
) noexcept nogil:
    cdef vec even = start, odd = splat(0)
    cdef Py_ssize_t j = 0
    while j + 1 < n:
        even = add_term(even, splat(x[j]), load(panel + j * LANES), EUCLIDEAN)
        odd = add_term(odd, splat(x[j + 1]), load(panel + (j + 1) * LANES), EUCLIDEAN)
        j += 2
    if j < n:
        even = add_term(even, splat(x[j]), load(panel + j * LANES), EUCLIDEAN)
    return even + odd


cdef inline void pull(const Movers* m, Py_ssize_t unit, const real* x, real rate) noexcept nogil:
    """w += rate (x - w)"""
    cdef size_t lane = <size_t>unit % LANES
    cdef Py_ssize_t j = 0, width = m.width
    cdef real* w = m.values + ((unit - lane) * width if m.across else unit * m.step)
    if m.across:
        _pull_panel(w, x, width, where(lanes_of(1U << lane), splat(rate), splat(0)))
    else:
        while j < width:
            store(w + j, load(w + j) + splat(rate) * (load(x + j) - load(w + j)))
            j += LANES


cdef inline void _pull_panel(real* w, const real* x, Py_ssize_t width, vec rates) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        store(w, load(w) + rates * (splat(x[j]) - load(w)))
        w += LANES


cdef inline Match pull_winner(
    const Movers* m, const real* x, real label, real rate, real wrong_rate
) noexcept nogil:
    """Move the nearest unit, at `wrong_rate` if it has another label."""
    cdef real[2] rates = [wrong_rate, rate]
    cdef Match winner
    cdef vec found, least, pulls
    cdef unsigned int tied
    if m.across and m.n_units <= LANES:  # then the move need not wait for the winner's number
        pulls = where(equal(load(m.labels), splat(label)), splat(rate), splat(wrong_rate))
        pulls = where(equal(load(m.spare), splat(0)), pulls, splat(0))
        found = _measure_panel(x, m.values, m.width, load(m.spare))
        least = least_of(found, m.n_units)
        tied = bits_equal(found, least) & (1U << m.n_units) - 1
        if tied and not tied & tied - 1:
            _pull_panel(m.values, x, m.width, where(equal(found, least), pulls, splat(0)))
            store(m.measures, least)
            return Match(lowest_bit(tied), m.measures[0])
    winner = measure_all(m, x)
    pull(m, winner.unit, x, rates[m.labels[winner.unit] == label])
    return winner
