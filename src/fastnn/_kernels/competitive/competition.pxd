"""One step of the online Kohonen rule: its winner, and how hard it pulls each unit."""

from libc.stdint cimport int32_t

from fastnn._kernels.common.functions cimport vexp
from fastnn._kernels.competitive.distances cimport COSINE, DOT, EUCLIDEAN, Rows, first_least
from fastnn._kernels.primitives.integers cimport bits_equal
from fastnn._kernels.primitives.vectors cimport (
    LANES, REAL_BITS, equal, less, load, real, splat, store, vabs, vec, vmax, vmin, vsqrt, where,
)

cdef enum:  # in the order of fastnn.competitive.grid.NEIGHBORHOODS
    GAUSSIAN, BUBBLE, MEXICAN_HAT


cdef struct Neighborhood:
    int kind
    real neighbor_rate, column_period, row_period, row_spacing_squared


cdef inline Neighborhood make_neighborhood(values) except *:
    """From (kind, neighbor_rate, column period, row period, squared row spacing, ...)."""
    return Neighborhood(values[0], values[1], values[2], values[3], values[4])


cdef struct Training:
    Rows rows
    Neighborhood neighborhood
    const Py_ssize_t* order
    const real* rates
    const real* radii
    int32_t* winners
    real* measures
    Py_ssize_t n_steps, n_units, lanes, block, chunk_units
    bint gaps
    real penalty, decay
    # For each unit: its prototype, place on the grid, bias and net cost.
    real* panels
    real* columns
    real* grid_rows
    real* biases
    real* costs
    # The block that has been decided but not applied: its rows, and each unit's rate at each step.
    real* past
    real* pulls
    Py_ssize_t n_past
    # The block to decide: its rows and their measures, to each unit and to each other. For the
    # cosine a row of zeros follows, whose measures are the squared lengths.
    real* present
    real* table
    real* between
    Py_ssize_t first, n_present, n_measured


cdef inline void take_step(Training* t, Py_ssize_t i) noexcept nogil:
    """Decide step i of the block, keeping the later rows' measures up to date."""
    cdef Py_ssize_t winner = compete(t, i)
    cdef const real* measures = t.costs if t.rows.metric == COSINE else t.table + i * t.lanes
    t.winners[t.first + i], t.measures[t.first + i] = winner, measures[winner]
    if t.penalty:
        weigh_on_conscience(t, winner)
    spread(t, i, winner)


cdef inline Py_ssize_t compete(Training* t, Py_ssize_t i) noexcept nogil:
    """The unit with the least distance less bias. For the cosine, `costs` get the measures."""
    cdef Py_ssize_t unit = 0, lanes = t.lanes
    cdef real* net = t.pulls + i * lanes
    cdef vec cost, length
    while unit < lanes:
        cost = load(t.table + i * lanes + unit)
        if t.rows.metric == COSINE:
            length = vsqrt(vmax(load(t.table + t.n_present * lanes + unit), splat(1e-30)))
            cost = (cost - (splat(1) - length) * (splat(1) - length)) / length
            store(t.costs + unit, cost)
            cost *= splat(0.5)
        elif t.rows.metric == EUCLIDEAN and t.penalty:
            cost = vsqrt(vmax(cost, splat(0)))
        store(net + unit, cost - load(t.biases + unit))
        unit += LANES
    return first_least(net, t.n_units)


cdef inline void weigh_on_conscience(Training* t, Py_ssize_t winner) noexcept nogil:
    cdef real decay = t.decay, lowered = t.biases[winner] - t.penalty
    cdef Py_ssize_t unit
    for unit in range(t.n_units):
        t.biases[unit] *= decay
    t.biases[winner] = lowered


cdef inline void spread(Training* t, Py_ssize_t i, Py_ssize_t winner) noexcept nogil:
    """Set every unit's pull at step i, and follow the move in the table."""
    cdef Neighborhood n = t.neighborhood
    cdef Py_ssize_t later, unit = 0, lanes = t.lanes, n_measured = t.n_measured
    cdef real rate = t.rates[t.first + i], radius = t.radii[t.first + i]
    cdef real square = max(radius * radius, <real>1e-12)
    # Beyond this, a Gaussian is below the precision.
    cdef vec reach = splat(square * (1.000001 if n.kind == BUBBLE else 2.5 * REAL_BITS / 2))
    cdef vec column = splat(t.columns[winner]), row = splat(t.grid_rows[winner])
    cdef vec inverse = splat(1 / square), rival = splat(4 * t.table[i * lanes + winner])
    cdef const real* between = t.between + i * (t.block + 1)
    cdef real* table = t.table
    cdef vec across, down, apart, pull, own, kept, shortcut
    while unit < lanes:
        across, down = vabs(load(t.columns + unit) - column), vabs(load(t.grid_rows + unit) - row)
        across = vmin(across, splat(n.column_period) - across)
        down = vmin(down, splat(n.row_period) - down)
        apart = across * across + splat(n.row_spacing_squared) * down * down
        pull = where(less(apart, reach), splat(rate * n.neighbor_rate), splat(0))
        if bits_equal(vmax(apart, reach), apart) != (1U << LANES) - 1:
            own = load(table + i * lanes + unit)
            if n.kind != BUBBLE:
                pull *= vexp(splat(-0.5) * apart * inverse)
            if n.kind == MEXICAN_HAT:
                pull *= splat(1) - apart * inverse
                pull = where(less(own, rival), pull, vmax(pull, splat(0)))
            pull = where(equal(apart, splat(0)), splat(rate), pull)
            kept = splat(1) - pull
            shortcut = splat(0) if t.rows.metric == DOT else pull * kept * own
            for later in range(i + 1, n_measured):
                store(
                    table + later * lanes + unit,
                    kept * load(table + later * lanes + unit)
                    + (pull * splat(between[later]) - shortcut),
                )
        store(t.pulls + i * lanes + unit, pull)
        unit += LANES
