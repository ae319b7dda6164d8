"""The state of LVQ training, and the search for a row's nearest prototypes of some classes."""

from libc.math cimport INFINITY, exp, sqrt
from libc.stdint cimport int32_t

from fastnn._kernels.competitive.distances cimport Rows, first_least, squared_distance
from fastnn._kernels.competitive.screen cimport Screen
from fastnn._kernels.primitives.integers cimport bits_equal, lowest_bit
from fastnn._kernels.primitives.vectors cimport (
    LANES, equal, load, real, splat, store, vec, vmin, where,
)

cdef enum:  # which prototypes a search looks at
    ANY, RIGHT, WRONG


cdef struct Rule:
    int kind
    real window_ratio, epsilon, steepness, rate_cap, relevance_rate


cdef struct Match:
    Py_ssize_t unit  # -1 if there is none
    real square


cdef struct Training:
    Rows rows
    Rule rule
    Screen screen
    const int32_t* classes
    const Py_ssize_t* order
    const real* rates
    real* unit_rates
    real* losses
    real* prototypes
    real* omega
    Py_ssize_t n_steps, n_units, lanes, first, count
    bint bounded
    real* labels
    real* travel  # of each prototype, since the run's bounds were taken
    real* recent  # the part of it in this run
    real* costs
    real* bounds  # for each row of the run
    real* row
    # The step at hand: its row, class and bounds, and the prototypes that it is compared with.
    const real* x
    const real* compared
    real* own_bounds
    real label


cdef inline Match search(Training* t, int among, Py_ssize_t skipped) noexcept nogil:
    """The nearest prototype of those meant, the lowest on a tie."""
    cdef Match best = Match(-1, INFINITY)
    cdef Py_ssize_t unit = 0
    if not t.bounded:
        for unit in range(t.n_units):
            if unit != skipped and among != (WRONG if t.labels[unit] == t.label else RIGHT):
                consider(t, &best, unit)
        return best

    cdef vec bound, never = splat(INFINITY)
    if skipped >= 0:
        t.own_bounds[skipped] = INFINITY
    while unit < t.lanes:
        bound = load(t.own_bounds + unit) - load(t.travel + unit)
        if among == RIGHT:
            bound = where(equal(load(t.labels + unit), splat(t.label)), bound, never)
        elif among == WRONG:
            bound = where(equal(load(t.labels + unit), splat(t.label)), never, bound)
        store(t.costs + unit, bound)
        unit += LANES
    cdef Py_ssize_t likeliest = first_least(t.costs, t.n_units)
    if not t.costs[likeliest] < INFINITY:
        return best
    consider(t, &best, likeliest)
    cdef vec reach = splat(min(sqrt(best.square), 1e37))
    cdef unsigned int bits
    unit = 0
    while unit < t.lanes:
        bits = bits_equal(vmin(load(t.costs + unit), reach), load(t.costs + unit))
        bits &= ~((likeliest // LANES == unit // LANES) << likeliest % LANES)
        while bits:
            consider(t, &best, unit + lowest_bit(bits))
            bits &= bits - 1
        unit += LANES
    return best


cdef inline void consider(const Training* t, Match* best, Py_ssize_t unit) noexcept nogil:
    cdef real square = squared_distance(t.x, t.compared + unit * t.rows.width, t.rows.width)
    if best.unit < 0 or square < best.square or (square == best.square and unit < best.unit):
        best[0] = Match(unit, square)


cdef struct Margin:
    Match right, wrong
    real loss, right_rate, wrong_rate


cdef inline Margin find_margin(Training* t, real rate) noexcept nogil:
    """The loss f = logistic(steepness (d+ - d-) / (d+ + d-)), and the rates that descend it."""
    cdef Margin m
    m.right, m.wrong = search(t, RIGHT, -1), search(t, WRONG, -1)
    m.loss, m.right_rate, m.wrong_rate = 0.5, 0, 0
    cdef double total = <double>m.right.square + m.wrong.square
    if m.right.unit < 0 or m.wrong.unit < 0:
        m.loss = m.right.unit < 0
    elif total:
        m.loss = 1 / (1 + exp(t.rule.steepness * (m.wrong.square - m.right.square) / total))
        rate *= 4 * m.loss * (1 - m.loss)
        m.right_rate, m.wrong_rate = rate * m.wrong.square / total, rate * m.right.square / total
    return m
