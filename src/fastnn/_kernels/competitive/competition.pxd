"""One step of the online Kohonen rule: its winner, and how hard it pulls each unit."""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t

from fastnn._kernels.common.functions cimport vexp
from fastnn._kernels.competitive.distances cimport (
    COSINE, DOT, EUCLIDEAN, MANHATTAN, Rows, add_term,
)
from fastnn._kernels.competitive.least cimport Least, consider, first_least, none_yet
from fastnn._kernels.competitive.movers cimport Movers
from fastnn._kernels.primitives.integers cimport bits_equal
from fastnn._kernels.primitives.vectors cimport (
    LANES, REAL_BITS, less, load, real, splat, store, vec, vmax, vmin, vsqrt, where,
)

cdef enum:  # in the order of fastnn.competitive.grid.NEIGHBORHOODS
    GAUSSIAN, BUBBLE, MEXICAN_HAT


cdef struct Neighborhood:
    int kind
    real neighbor_rate, column_period, row_period, row_spacing_squared
    Py_ssize_t n_rows, n_columns


cdef inline Neighborhood make_neighborhood(values) except *:
    return Neighborhood(values[0], values[1], values[2], values[3], values[4], values[5], values[6])


cdef struct Training:
    Rows rows
    Neighborhood neighborhood
    Movers movers  # instead of the panels, if only the winner moves
    const Py_ssize_t* order
    const real* rates
    const real* radii
    int32_t* winners
    real* measures
    Py_ssize_t n_steps, n_units, lanes, block, chunk_units
    bint gaps
    bint uneven  # under the cosine, a prototype is far from unit length; blocks are then of 1 step
    real penalty, decay
    # For each unit: its prototype, bias and net cost.
    real* panels
    real* biases
    real* costs
    # Squared distances on the grid: for 0, 1, ... rows down; for -n_columns, ... columns across;
    # on hexagons, for half a column more. Then the same in the step's radii, and their Gaussians.
    real* steps
    real* aparts
    real* bells
    Py_ssize_t n_profiled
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


cdef inline double wrapped(double steps, double period) noexcept nogil:
    """The square of the shorter way round."""
    return min(fabs(steps), period - fabs(steps)) ** 2


cdef inline void take_step(Training* t, Py_ssize_t i) noexcept nogil:
    """Decide step i of the block, keeping the later rows' measures up to date."""
    draw_profiles(t, t.radii[t.first + i])
    cdef Py_ssize_t winner = compete(t, i)
    cdef const real* measures = t.costs if t.rows.metric == COSINE else t.table + i * t.lanes
    t.winners[t.first + i], t.measures[t.first + i] = winner, measures[winner]
    if t.penalty:
        weigh_on_conscience(t, winner)
    spread(t, i, winner)
    if i + 1 < t.n_measured:
        follow(t, i)


cdef inline Py_ssize_t compete(Training* t, Py_ssize_t i) noexcept nogil:
    """The unit with the least distance less bias. For the cosine, `costs` get the measures."""
    cdef Py_ssize_t unit = 0, lanes = t.lanes
    cdef const real* measures = t.table + i * lanes
    cdef const real* biases = t.biases
    cdef vec cost, length
    cdef Least least = none_yet()
    while unit < lanes:
        cost = load(measures + unit)
        if t.rows.metric == COSINE:
            length = vsqrt(vmax(load(t.table + t.n_present * lanes + unit), splat(1e-30)))
            cost = (cost - (splat(1) - length) * (splat(1) - length)) / length
            cost = measure_directions(t, unit, length) if t.uneven else cost
            cost = vmin(splat(4), vmax(splat(0), cost))  # a prototype may pass through the origin
            store(t.costs + unit, cost)
            cost *= splat(0.5)
        elif t.rows.metric == EUCLIDEAN and t.penalty:
            cost = vsqrt(vmax(cost, splat(0)))
        consider(&least, cost - load(biases + unit), unit)
        unit += LANES
    return first_least(least, t.n_units).unit


cdef inline vec measure_directions(const Training* t, Py_ssize_t unit, vec length) noexcept nogil:
    """From the panel itself, since the table's measures hold little but such lengths."""
    cdef Py_ssize_t j, width = t.rows.width
    cdef vec w, total = splat(0), shrink = splat(1) / length
    cdef vec diagonal = where(less(splat(1.001e-15), length), splat(0), splat(1 / sqrt(width)))
    for j in range(width):
        w = load(t.panels + unit * width + j * LANES) * shrink + diagonal
        total = add_term(total, splat(t.present[j]), w, EUCLIDEAN)
    return total


cdef inline void weigh_on_conscience(Training* t, Py_ssize_t winner) noexcept nogil:
    cdef real decay = t.decay, lowered = t.biases[winner] - t.penalty
    cdef Py_ssize_t unit
    for unit in range(t.n_units):
        t.biases[unit] *= decay
    t.biases[winner] = lowered


cdef inline void draw_profiles(const Training* t, real radius) noexcept nogil:
    """A Gaussian is the product of one along each axis. Neither waits for the winner."""
    cdef Neighborhood n = t.neighborhood
    cdef vec apart, inverse = splat(1 / max(radius * radius, <real>1e-12))
    cdef Py_ssize_t j = 0
    while j < t.n_profiled:
        apart = load(t.steps + j) * inverse
        store(t.aparts + j, apart)
        store(t.bells + j, splat(1) if n.kind == BUBBLE else vexp(splat(-0.5) * apart))
        j += LANES


cdef inline void spread(const Training* t, Py_ssize_t i, Py_ssize_t winner) noexcept nogil:
    """Set every unit's pull at step i."""
    cdef Neighborhood n = t.neighborhood
    cdef Py_ssize_t row, down, across, j, top = <unsigned int>winner // <unsigned int>n.n_columns
    cdef Py_ssize_t left = n.n_rows + n.n_columns - (winner - top * n.n_columns)
    cdef Py_ssize_t aside = 0 if n.row_spacing_squared == 1 else 2 * n.n_columns - top % 2
    cdef real* pulls = t.pulls + i * t.lanes
    cdef const real* own = t.table + i * t.lanes
    cdef const real* aparts = t.aparts
    cdef const real* bells = t.bells
    cdef real rate = t.rates[t.first + i]
    cdef vec apart, pull, height
    cdef vec rival = splat((2 if t.rows.metric == MANHATTAN else 4) * own[winner])
    # Beyond this, a Gaussian is below the precision.
    cdef vec reach = splat(1.000001 if n.kind == BUBBLE else 2.5 * REAL_BITS / 2)
    for row in range(n.n_rows):  # each writes over what the last wrote beyond its end
        down, j = max(row - top, top - row), 0
        across = left + (down & 1) * aside
        height = splat(rate * n.neighbor_rate) * splat(bells[down])
        while j < n.n_columns:
            apart = load(aparts + across + j) + splat(aparts[down])
            pull = load(bells + across + j) * height
            if n.kind == MEXICAN_HAT:
                pull *= splat(1) - apart
                pull = where(less(load(own + j), rival), pull, vmax(pull, splat(0)))
            store(pulls + j, where(less(apart, reach), pull, splat(0)))
            j += LANES
        pulls, own = pulls + n.n_columns, own + n.n_columns
    store(pulls, splat(0))
    pulls[winner - t.n_units] = rate


cdef inline void follow(const Training* t, Py_ssize_t i) noexcept nogil:
    """Bring the later rows' measures up to date with the pulls of step i."""
    cdef Py_ssize_t later, unit = 0, lanes = t.lanes, n_measured = t.n_measured
    cdef const real* between = t.between + i * (t.block + 1)
    cdef const real* pulls = t.pulls + i * lanes
    cdef real* table = t.table
    cdef vec pull, kept, shortcut, bends = splat(t.rows.metric != DOT)
    while unit < lanes:
        pull = load(pulls + unit)
        if bits_equal(pull, splat(0)) != (1U << LANES) - 1:
            kept = splat(1) - pull
            shortcut = bends * pull * kept * load(table + i * lanes + unit)
            for later in range(i + 1, n_measured):
                store(
                    table + later * lanes + unit,
                    kept * load(table + later * lanes + unit)
                    + (pull * splat(between[later]) - shortcut),
                )
        unit += LANES
