"""The state of LVQ training, and the search for a row's nearest prototypes of some classes."""

from libc.math cimport INFINITY, exp, sqrt
from libc.stdint cimport int32_t

from fastnn._kernels.competitive.distances cimport EUCLIDEAN, Rows, measure
from fastnn._kernels.competitive.least cimport Least, Match, consider, first_least, none_yet
from fastnn._kernels.competitive.movers cimport Movers
from fastnn._kernels.competitive.scores cimport Screen
from fastnn._kernels.primitives.integers cimport bits_equal, lanes_of, lowest_bit
from fastnn._kernels.primitives.vectors cimport (
    LANES, equal, load, real, splat, store, vec, vmin, where,
)

cdef enum:  # which prototypes a search looks at
    ANY, RIGHT, WRONG


cdef struct Rule:
    int kind
    real window_ratio, epsilon, steepness, rate_cap, relevance_rate
    real miss_weight  # of a step, in the running share of wrong winners


cdef struct Training:
    Rows rows
    Rule rule
    Screen screen
    Movers units
    const int32_t* classes
    const Py_ssize_t* order
    const real* rates
    real* unit_rates
    real* losses
    Py_ssize_t n_steps, lanes, first, count
    bint few, bounded
    real miss_rate  # the share of wrong winners in the last steps
    real* travel  # of each prototype, since the run's bounds were taken; -infinity in spare lanes
    real* recent  # the part of it in this run
    real* costs
    real* bounds  # for each row of the run
    # The step at hand: its row and class, and its bounds or, if not `bounded`, exact measures.
    const real* x
    real* own
    real label


cdef inline void add_at(real* values, size_t unit, real amount) noexcept nogil:
    """By a whole vector, which can then be read without a stall."""
    values += unit - unit % LANES
    store(values, load(values) + where(lanes_of(1U << unit % LANES), splat(amount), splat(0)))


cdef inline Match search(Training* t, int among) noexcept nogil:
    """The nearest prototype of those meant, the lowest on a tie, or -1 if there is none."""
    cdef Py_ssize_t unit = 0, lanes = t.lanes
    cdef vec cost, never = splat(INFINITY), label = splat(t.label)
    cdef Least least = none_yet()
    cdef const real* own = t.own
    cdef const real* travel = t.travel
    cdef const real* labels = t.units.labels
    cdef real* costs = t.costs
    while unit < lanes:
        cost = load(own + unit) - load(travel + unit)
        if among == RIGHT:
            cost = where(equal(load(labels + unit), label), cost, never)
        elif among == WRONG:
            cost = where(equal(load(labels + unit), label), never, cost)
        store(costs + unit, cost)
        consider(&least, cost, unit)
        unit += LANES
    cdef Match found = first_least(least, t.units.n_units)
    if not found.measure < INFINITY:
        return Match(-1, INFINITY)
    return _check_bounds(t, found.unit) if t.bounded else found


cdef inline Match _check_bounds(const Training* t, Py_ssize_t likeliest) noexcept nogil:
    """Measure the unit with the least bound, and then those whose bounds could beat it."""
    cdef Py_ssize_t unit, first = 0, n = t.units.step
    cdef Match best = Match(likeliest, measure(t.x, t.units.values + likeliest * n, n, EUCLIDEAN))
    cdef vec reach = splat(min(sqrt(best.measure), 1e37))
    cdef unsigned int bits
    cdef real square
    while first < t.lanes:
        bits = bits_equal(vmin(load(t.costs + first), reach), load(t.costs + first))
        bits &= ~((likeliest // LANES == first // LANES) << likeliest % LANES)
        while bits:
            unit, bits = first + lowest_bit(bits), bits & (bits - 1)
            square = measure(t.x, t.units.values + unit * n, n, EUCLIDEAN)
            if square < best.measure or (square == best.measure and unit < best.unit):
                best = Match(unit, square)
        first += LANES
    return best


cdef struct Margin:
    Match right, wrong
    real loss, right_rate, wrong_rate, push_rate


cdef inline Margin find_margin(Training* t, real rate) noexcept nogil:
    """The loss f = logistic(steepness (d+ - d-) / (d+ + d-)), and the rates that descend it."""
    cdef Margin m
    m.right, m.wrong = search(t, RIGHT), search(t, WRONG)
    m.loss, m.right_rate, m.wrong_rate = 0.5, 0, 0
    cdef double right_share, wrong_share, total = <double>m.right.measure + m.wrong.measure
    if m.right.unit < 0 or m.wrong.unit < 0:
        m.loss = m.right.unit < 0
    elif total:
        right_share, wrong_share = m.right.measure / total, m.wrong.measure / total
        m.loss = 1 / (1 + exp(t.rule.steepness * (wrong_share - right_share)))
        rate *= 4 * m.loss * (1 - m.loss)
        m.right_rate, m.wrong_rate = rate * wrong_share, rate * right_share
    # Where most rows are missed, pushes that outweigh the pulls would scatter the prototypes.
    m.push_rate = min(m.wrong_rate, m.right_rate)
    return m
