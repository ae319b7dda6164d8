"""The online Kohonen rule, with a neighbourhood on a grid and a conscience.

Steps are taken in blocks, so that the prototypes are read once per block and threads can share
them. The measures of a block's rows are tabulated at its start, and then follow each step exactly:
when w moves to w + h (p - w), Stewart's theorem gives, for any later row x,

    |x - w|^2  <-  (1 - h) |x - w|^2 + h |x - p|^2 - h (1 - h) |p - w|^2.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastnn._kernels.distances cimport (
    COSINE, DOT, EUCLIDEAN, MANHATTAN, Rows, Table, aligned, copy_row, fill_panels, first_least,
    make_rows, measure, prefetch_row, tabulate,
)
from fastnn._kernels.functions cimport vexp
from fastnn._kernels.integers cimport bits_equal
from fastnn._kernels.team cimport Team, Worker, interrupted
from fastnn._kernels.vectors cimport (
    LANES, REAL_BITS, ceil_div, equal, less, load, optional, padded, real, real_dtype,
    specialized_void, splat, store, vabs, vec, vmax, vmin, vsqrt, where,
)

cdef enum:  # in the order of fastnn.competitive.grid.NEIGHBORHOODS
    GAUSSIAN, BUBBLE, MEXICAN_HAT

cdef enum:
    LONGEST_BLOCK = 24
    COST_WORTH_SHARING = 400000


cdef struct Neighborhood:
    int kind
    real neighbor_rate, column_period, row_period, row_spacing_squared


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


def online_steps(
    const real[:, ::1] X, space, bint gaps, const Py_ssize_t[::1] order, real[:, ::1] prototypes,
    const real[::1] rates, const real[::1] radii, neighborhood, conscience, Team team not None,
):
    """Present the rows in `order`, each with its rate and radius: w += rate h (x - w).

    `neighborhood` is (kind, neighbor_rate, column period, row period, squared row spacing, the
    units' columns and rows), and `conscience` is (penalty, decay, biases). X may have `gaps` of
    NaN. Returns each step's winner and its measure.
    """
    cdef Training t
    cdef Py_ssize_t unit, j, width = X.shape[1], n_units = prototypes.shape[0]
    cdef real[::1] biases = conscience[2]
    cdef const real[:, ::1] places = neighborhood[5]
    winners, measures = np.empty(len(order), np.int32), np.empty(len(order), real_dtype())
    cdef int32_t[::1] winner_view = winners
    cdef real[::1] measure_view = measures

    t.rows, t.gaps, t.penalty, t.decay = make_rows(X, space), gaps, conscience[0], conscience[1]
    t.neighborhood = Neighborhood(
        neighborhood[0], neighborhood[1], neighborhood[2], neighborhood[3], neighborhood[4]
    )
    t.order, t.rates, t.radii, t.n_steps = &order[0], optional(rates), optional(radii), len(order)
    t.winners, t.measures = &winner_view[0], &measure_view[0]
    t.n_units, t.lanes = n_units, padded(n_units)
    t.block = 6 * min(ceil_div(min(width, t.lanes), 32), LONGEST_BLOCK // 6)
    if gaps or t.rows.metric == MANHATTAN or width < 4:
        t.block = 1
    t.chunk_units = LANES * (4 if t.block == 1 else 2)
    cdef real[::1] memory = np.zeros(
        (width + 5 + 2 * t.block) * t.lanes + (t.block + 1) * (2 * width + t.block) + LANES,
        real_dtype(),
    )
    lay_out(&t, &memory[0])
    cdef double cost = 3.0 * (t.block + 1) * t.lanes * width

    with nogil:
        fill_panels(t.panels, &prototypes[0, 0], n_units, width)
        for unit in range(n_units):
            t.columns[unit], t.grid_rows[unit] = places[0, unit], places[1, unit]
            t.biases[unit] = biases[unit]
        for unit in range(n_units, t.lanes):
            t.biases[unit] = -INFINITY
        if cost < COST_WORTH_SHARING:
            team.run(train_alone, &t, 1, 0, 0)
        else:
            while next_block(&t):
                team.run(advance_chunk, &t, ceil_div(n_units, t.chunk_units) + 1, cost, 0)
                decide(&t)
        for unit in range(n_units):
            biases[unit] = t.biases[unit]
            for j in range(width):
                prototypes[unit, j] = t.panels[
                    (unit - unit % LANES) * width + j * LANES + unit % LANES
                ]
    return winners, measures


cdef void lay_out(Training* t, real* memory) noexcept nogil:
    t.panels = <real*>aligned(memory)
    t.columns = t.panels + t.lanes * t.rows.width
    t.grid_rows = t.columns + t.lanes
    t.biases = t.grid_rows + t.lanes
    t.costs = t.biases + t.lanes
    t.pulls = t.costs + t.lanes
    t.table = t.pulls + t.block * t.lanes
    t.past = t.table + (t.block + 1) * t.lanes
    t.present = t.past + (t.block + 1) * t.rows.width
    t.between = t.present + (t.block + 1) * t.rows.width
    t.first = t.n_present = 0


cdef void train_alone(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Training* t = <Training*>job
    while next_block(t) and not (t.first % (256 * t.block) == 0 and interrupted(worker)):
        advance(t, 0, t.n_units)
        measure_between(t)
        decide(t)


cdef inline bint next_block(Training* t) noexcept nogil:
    """Fetch the next rows. After the last comes an empty block, for the last to be applied."""
    cdef Py_ssize_t i, width = t.rows.width
    t.first += t.n_present
    t.past, t.present, t.n_past = t.present, t.past, t.n_present
    t.n_measured = t.n_present = min(t.block, t.n_steps - t.first)
    for i in range(t.n_present):
        copy_row(&t.rows, t.order[t.first + i], t.present + i * width)
    if t.rows.metric == COSINE:
        memset(t.present + t.n_present * width, 0, width * sizeof(real))
        t.n_measured += 1
    return t.n_past or t.n_present


cdef void advance_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Training* t = <Training*>job
    cdef Py_ssize_t first = chunk * t.chunk_units
    if first < t.n_units:
        advance(t, first, min(first + t.chunk_units, t.n_units))
    else:
        measure_between(t)


cdef void advance(Training* t, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """Apply the past block to these units, and measure them against the present one."""
    cdef Py_ssize_t unit = first, width = t.rows.width
    while unit < end:
        move_panel(t, unit)
        unit += LANES
    tabulate(
        Table(
            t.table + first, t.present, t.panels + first * width,
            t.lanes, t.n_measured, end - first, width,
        ),
        t.rows.metric, t.gaps,
    )


cdef inline void measure_between(Training* t) noexcept nogil:
    cdef Py_ssize_t i, later, width = t.rows.width
    for i in range(t.n_present):
        for later in range(i + 1, t.n_measured):
            t.between[i * (t.block + 1) + later] = measure(
                t.present + i * width, t.present + later * width, width, t.rows.metric
            )


cdef inline void move_panel(Training* t, Py_ssize_t unit) noexcept nogil:
    cdef vec[LONGEST_BLOCK] pulls
    cdef (const real*)[LONGEST_BLOCK] rows
    cdef Py_ssize_t i, j = 0, count = 0, width = t.rows.width
    cdef real* panel = t.panels + unit * width
    for i in range(t.n_past):
        pulls[count], rows[count] = load(t.pulls + i * t.lanes + unit), t.past + i * width
        count += bits_equal(pulls[count], splat(0)) != (1U << LANES) - 1
    if not count:
        return
    while j + 12 <= width and not t.gaps:
        move_columns(panel, pulls, rows, count, j, 12)
        j += 12
    while j + 4 <= width and not t.gaps:
        move_columns(panel, pulls, rows, count, j, 4)
        j += 4
    for j in range(j, width):
        if rows[0][j] == rows[0][j]:
            move_columns(panel, pulls, rows, count, j, 1)


cdef inline specialized_void move_columns(
    real* panel, const vec* pulls, const real** rows, Py_ssize_t count, Py_ssize_t first, int n
) noexcept nogil:
    """Take n columns of a panel through all the steps, in registers."""
    cdef vec[12] w
    cdef Py_ssize_t i
    cdef int j
    for j in range(n):
        w[j] = load(panel + (first + j) * LANES)
    for i in range(count):
        for j in range(n):
            w[j] += pulls[i] * (splat(rows[i][first + j]) - w[j])
    for j in range(n):
        store(panel + (first + j) * LANES, w[j])


cdef void decide(Training* t) noexcept nogil:
    """Find each step's winner and pulls, keeping the later rows' measures up to date."""
    cdef Py_ssize_t i, step, winner
    for i in range(t.n_present):
        step = t.first + i
        prefetch_row(&t.rows, t.order[min(step + t.block + 3, t.n_steps - 1)])
        t.winners[step] = winner = compete(t, i)
        t.measures[step] = t.costs[winner] if t.rows.metric == COSINE else (
            t.table[i * t.lanes + winner]
        )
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
