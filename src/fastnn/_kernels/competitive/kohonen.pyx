"""The online Kohonen rule, with a neighbourhood on a grid and a conscience.

Steps are taken in blocks, so that the prototypes are read once per block and threads can share
them. The measures of a block's rows are tabulated at its start, and then follow each step exactly:
when w moves to w + h (p - w), Stewart's theorem gives, for any later row x,

    |x - w|^2  <-  (1 - h) |x - w|^2 + h |x - p|^2 - h (1 - h) |p - w|^2.

A small layer, in which only the winner moves, takes its steps one at a time instead.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastnn._kernels.common.products cimport Matrix, copy_matrix, matrix
from fastnn._kernels.competitive.competition cimport (
    Neighborhood, Training, make_neighborhood, take_step, wrapped,
)
from fastnn._kernels.competitive.distances cimport (
    COSINE, EUCLIDEAN, MANHATTAN, Rows, Table, aligned, copy_row, fill_panels, make_rows,
    measure, prefetch_row, read_panels, tabulate,
)
from fastnn._kernels.competitive.entries cimport lay_out_columns, make_entries
from fastnn._kernels.competitive.least cimport Match
from fastnn._kernels.competitive.movers cimport (
    are_few, make_movers, movers_size, present, pull_winner, read_movers,
)
from fastnn._kernels.competitive.scattered cimport Scattered, train_scattered
from fastnn._kernels.primitives.integers cimport bits_equal
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, dot, equal, load, padded, prefetch, real, real_dtype, rescale,
    specialized_void, splat, store, vec, where,
)
from fastnn._kernels.team cimport Team, Worker, interrupted

cdef enum:
    LONGEST_BLOCK = 24
    BLOCKED_CYCLES = 800  # for a step, roughly, at the size where blocks begin to pay
    COST_WORTH_SHARING = 600000


def online_steps(
    const real[:, ::1] X, space, bint gaps, const Py_ssize_t[::1] order, real[:, ::1] prototypes,
    const real[::1] rates, const real[::1] radii, neighborhood, conscience, Team team not None,
):
    """Present the rows in `order`, each with its rate and radius: w += rate h (x - w).

    `neighborhood` is (kind, neighbor_rate, column period, row period, squared row spacing, rows,
    columns), and `conscience` is (penalty, decay, biases). X may have `gaps` of NaN. Returns
    each step's winner and its measure.
    """
    cdef Training t
    cdef Py_ssize_t i, width = X.shape[1], n_units = prototypes.shape[0]
    t.rows, t.gaps = make_rows(X, space), gaps
    t.block = 8 * min(ceil_div(min(width, padded(n_units)), 43), LONGEST_BLOCK // 8)
    t.uneven = False
    for i in range(n_units if t.rows.metric == COSINE else 0):
        t.uneven |= not 1e-5 < dot(&prototypes[i, 0], &prototypes[i, 0], width) < 1e3
    if gaps or t.uneven or t.rows.metric == MANHATTAN or width < 4:
        t.block = 1
    t.chunk_units = LANES * (4 if t.block == 1 else 2)
    owned = set_up(&t, order, n_units, rates, radii, neighborhood, conscience)
    cdef double cost = 3.0 * (t.block + 1) * t.lanes * width
    cdef bint plain = t.rows.metric == EUCLIDEAN and not gaps and not t.penalty
    if plain and not t.neighborhood.neighbor_rate and are_few(n_units, width, BLOCKED_CYCLES):
        train_winners(&t, prototypes, team)
        return results(&t, owned, conscience)

    with nogil:
        fill_panels(t.panels, &prototypes[0, 0], n_units, width)
        if cost < COST_WORTH_SHARING:
            team.run(train_alone, &t, 1, 0, 0)
        else:
            while next_block(&t):
                team.run(advance_chunk, &t, ceil_div(n_units, t.chunk_units) + 1, cost, 0)
                # Cache lines that another core holds come faster all at once than step by step.
                memset(t.pulls, 0, t.block * t.lanes * sizeof(real))
                for i in range(t.block * t.lanes // LANES):
                    prefetch(t.table + i * LANES)
                decide(&t)
        read_panels(&prototypes[0, 0], t.panels, n_units, width)
    return results(&t, owned, conscience)


def sparse_steps(
    entries, int metric, const Py_ssize_t[::1] order, real[:, ::1] prototypes,
    const real[::1] rates, const real[::1] radii, neighborhood, conscience, Team team not None,
):
    """As `online_steps`, for CSR `entries` (starts, columns, values) that are in the space."""
    cdef Py_ssize_t n_units = prototypes.shape[0], width = prototypes.shape[1]
    cdef Training t
    t.rows, t.block, t.uneven = Rows(NULL, NULL, NULL, 0, 0, metric), 1, False
    owned = set_up(&t, order, n_units, rates, radii, neighborhood, conscience)
    cdef real[::1] memory = np.zeros((width + 2) * t.lanes + LANES, real_dtype())
    cdef real* scales = <real*>aligned(&memory[0])
    cdef Scattered job = Scattered(
        &t, make_entries(entries), scales + 2 * t.lanes, scales, scales + t.lanes, width
    )
    cdef Py_ssize_t unit
    with nogil:
        for unit in range(t.lanes // LANES):
            store(scales + unit * LANES, splat(1))
            lay_out_columns(job.vectors, &prototypes[0, 0], n_units, width, unit * LANES)
        team.run(train_scattered, &job, 1, 0, 0)
        copy_matrix(
            matrix(&prototypes[0, 0], n_units, width),
            Matrix(job.vectors, n_units, width, 1, t.lanes),
        )
        for unit in range(n_units):
            rescale(&prototypes[unit, 0], scales[unit], width)
    return results(&t, owned, conscience)


cdef tuple set_up(
    Training* t, const Py_ssize_t[::1] order, Py_ssize_t n_units, const real[::1] rates,
    const real[::1] radii, neighborhood, conscience,
):
    """Given `rows` and `block`, fill in the rest. Returns the arrays that hold the memory."""
    cdef Py_ssize_t i, unit, width = t.rows.width, lanes = padded(n_units)
    cdef Neighborhood n = make_neighborhood(neighborhood)
    t.neighborhood = n
    t.n_profiled = n.n_rows + n.n_columns * (2 if n.row_spacing_squared == 1 else 4)
    cdef Py_ssize_t profile = padded(t.n_profiled) + LANES
    owned = np.empty(len(order), np.int32), np.empty(len(order), real_dtype()), np.zeros(
        (width + 3 + 2 * t.block) * lanes + (t.block + 1) * (2 * width + t.block) + 3 * profile
        + 3 * LANES,
        real_dtype(),
    )
    cdef int32_t[::1] winners = owned[0]
    cdef real[::1] measures = owned[1], memory = owned[2], biases = conscience[2]
    t.order, t.rates, t.radii, t.n_steps = &order[0], &rates[0], &radii[0], len(order)
    t.winners, t.measures, t.n_units, t.lanes = &winners[0], &measures[0], n_units, lanes
    t.penalty, t.decay, t.first, t.n_present = conscience[0], conscience[1], 0, 0

    t.panels = <real*>aligned(&memory[0])
    t.biases = t.panels + lanes * width
    t.costs, t.steps = t.biases + lanes, t.biases + 2 * lanes
    t.aparts, t.bells, t.pulls = t.steps + profile, t.steps + 2 * profile, t.steps + 3 * profile
    t.table = t.pulls + t.block * lanes + LANES
    t.past = t.table + (t.block + 1) * lanes
    t.present = t.past + (t.block + 1) * width
    t.between = t.present + (t.block + 1) * width
    for i in range(n.n_rows):
        t.steps[i] = n.row_spacing_squared * wrapped(i, n.row_period)
    for i in range(t.n_profiled - n.n_rows):
        across = i % (2 * n.n_columns) - n.n_columns + 0.5 * (i >= 2 * n.n_columns)
        t.steps[n.n_rows + i] = wrapped(across, n.column_period)
    for unit in range(lanes):
        t.biases[unit] = biases[unit] if unit < n_units else -INFINITY
    return owned


cdef tuple results(const Training* t, tuple owned, conscience):
    cdef real[::1] biases = conscience[2]
    memcpy(&biases[0], t.biases, t.n_units * sizeof(real))
    return owned[:2]


cdef int train_winners(Training* t, real[:, ::1] prototypes, Team team) except -1:
    cdef real[::1] memory = np.zeros(movers_size(t.n_units, t.rows.width), real_dtype())
    with nogil:
        t.movers = make_movers(&prototypes[0, 0], t.n_units, t.rows.width, False, &memory[0])
        team.run(move_winners, t, 1, 0, 0)
        read_movers(&prototypes[0, 0], &t.movers)
    return 0


cdef void move_winners(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Training t = (<Training*>job)[0]
    cdef Py_ssize_t step
    cdef Match winner
    cdef const real* x
    for step in range(t.n_steps):
        if step % 1024 == 0 and interrupted(worker):
            return
        x = present(&t.movers, &t.rows, t.order, step, t.n_steps)
        winner = pull_winner(&t.movers, x, 0, t.rates[step], t.rates[step])
        t.winners[step], t.measures[step] = winner.unit, winner.measure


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
    cdef Table table
    while unit < end:
        move_panel(t, unit)
        unit += LANES
    cdef const real* panels = t.panels + first * width
    table = Table(t.table + first, t.present, panels, t.lanes, t.n_measured, end - first, width)
    tabulate(table, t.rows.metric, t.gaps)


cdef inline void measure_between(Training* t) noexcept nogil:
    cdef Py_ssize_t i, later, width = t.rows.width
    for i in range(t.n_present):
        for later in range(i + 1, t.n_measured):
            t.between[i * (t.block + 1) + later] = measure(
                t.present + i * width, t.present + later * width, width, t.rows.metric
            )


cdef inline void move_panel(Training* t, Py_ssize_t unit) noexcept nogil:
    cdef vec[LONGEST_BLOCK] pulls
    cdef vec x, w
    cdef (const real*)[LONGEST_BLOCK] rows
    cdef Py_ssize_t i, j = 0, count = 0, width = t.rows.width
    cdef real* panel = t.panels + unit * width
    for i in range(t.n_past):
        pulls[count], rows[count] = load(t.pulls + i * t.lanes + unit), t.past + i * width
        count += bits_equal(pulls[count], splat(0)) != (1U << LANES) - 1
    if count < 2:  # as in the blocks of rows with gaps
        for j in range(count * width):
            x, w = splat(rows[0][j]), load(panel + j * LANES)
            store(panel + j * LANES, where(equal(x, x), w + pulls[0] * (x - w), w))
        return
    while j + 12 <= width:
        move_columns(panel, pulls, rows, count, j, 12)
        j += 12
    while j + 4 <= width:
        move_columns(panel, pulls, rows, count, j, 4)
        j += 4
    for j in range(j, width):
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
    cdef Py_ssize_t i
    for i in range(t.n_present):
        prefetch_row(&t.rows, t.order[min(t.first + i + t.block + 3, t.n_steps - 1)])
        take_step(t, i)
