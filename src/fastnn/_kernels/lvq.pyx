"""Learning vector quantisation, one row at a time.

Few prototypes move in a step. So the distances of a block of rows are tabulated at its start, by
all threads, and serve as lower bounds once each prototype's travel since then is taken off. Only
the prototypes whose bound could beat the best so far are measured again.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastnn._kernels.distances cimport (
    EUCLIDEAN, Table, aligned, copy_row, fill_panels, make_rows, prefetch_row, tabulate,
)
from fastnn._kernels.relevances cimport train_relevances
from fastnn._kernels.subclasses cimport (
    ANY, RIGHT, Margin, Match, Rule, Training, find_margin, search,
)
from fastnn._kernels.team cimport Team, Worker
from fastnn._kernels.vectors cimport (
    LANES, ceil_div, load, load_upto, padded, real, real_dtype, splat, store, store_upto, vec, vmin,
    vsqrt,
)

cdef enum:  # in the order of fastnn.competitive.lvq_training.RULES
    LVQ1, LVQ2, LVQ21, LVQ3, OLVQ1, GLVQ, GMLVQ

cdef enum:
    CHUNK_ROWS = 32
    BLOCK = 128
    FEW_UNITS = 8  # it is quicker to measure them all than to bound them


def online_steps(
    const real[:, ::1] X, space, const int32_t[::1] classes, const Py_ssize_t[::1] order,
    const real[::1] rates, rule, real[:, ::1] prototypes, const int32_t[::1] labels,
    real[::1] unit_rates, real[:, ::1] omega, Team team not None,
):
    """Present the rows in `order`, and return each step's loss.

    `rule` is (kind, window ratio, epsilon, steepness, cap on unit_rates, relevance rate). Only
    OLVQ1 uses `unit_rates`, and only GMLVQ `omega`.
    """
    cdef Training t
    cdef Py_ssize_t unit, width = X.shape[1]
    losses = np.empty(len(order), real_dtype())
    cdef real[::1] loss_view = losses
    t.rows, t.rule = make_rows(X, space), Rule(rule[0], rule[1], rule[2], rule[3], rule[4], rule[5])
    t.classes, t.order, t.rates, t.n_steps = &classes[0], &order[0], &rates[0], len(order)
    t.unit_rates, t.losses, t.prototypes = &unit_rates[0], &loss_view[0], &prototypes[0, 0]
    t.n_units, t.lanes, t.first = len(prototypes), padded(len(prototypes)), 0
    t.omega = &omega[0, 0] if t.rule.kind == GMLVQ else NULL
    t.bounded = t.n_units > FEW_UNITS and not t.omega
    cdef real[::1] memory = np.zeros((3 + BLOCK) * t.lanes + BLOCK * width + LANES, real_dtype())
    t.labels = <real*>aligned(&memory[0])
    t.travel, t.costs, t.bounds = t.labels + t.lanes, t.labels + 2 * t.lanes, t.labels + 3 * t.lanes
    t.block, t.compared = t.bounds + BLOCK * t.lanes, t.prototypes
    cdef Py_ssize_t chunk_bytes = CHUNK_ROWS * (width + t.lanes) * sizeof(real)
    with nogil:
        for unit in range(t.n_units):
            t.labels[unit] = labels[unit]
        for unit in range(t.n_units, t.lanes):
            t.travel[unit] = -INFINITY
        if t.omega:
            team.run(train_relevances, &t, 1, 0, (t.n_units + 9) * width * sizeof(real))
        while t.first < t.n_steps:
            t.count = min(t.n_steps - t.first, <Py_ssize_t>BLOCK)
            team.run(
                prepare_chunk, &t, ceil_div(t.count, CHUNK_ROWS),
                t.bounded * 1.0 * t.count * t.n_units * width, chunk_bytes,
            )
            team.run(train_block, &t, 1, 0, 0)
    return losses


cdef void prepare_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """Fetch some of the block's rows, and bound their distances."""
    cdef Training* t = <Training*>job
    cdef Py_ssize_t i, unit, first = chunk * CHUNK_ROWS, width = t.rows.width, lanes = t.lanes
    cdef Py_ssize_t count = min(t.count - first, <Py_ssize_t>CHUNK_ROWS), step = t.first + first
    cdef real* rows = t.block + first * width
    cdef real* panels = <real*>worker.scratch
    cdef real* table = panels + CHUNK_ROWS * width
    cdef real* bounds = t.bounds + first * lanes
    for i in range(count):
        prefetch_row(&t.rows, t.order[min(step + i + 4, t.n_steps - 1)])
        copy_row(&t.rows, t.order[step + i], rows + i * width)
    if not t.bounded:
        return
    # The rows lie across the lanes, so that the prototypes can stay as the steps need them.
    fill_panels(panels, rows, count, width)
    tabulate(
        Table(table, t.prototypes, panels, CHUNK_ROWS, t.n_units, count, width), EUCLIDEAN, False
    )
    for i in range(t.n_units * CHUNK_ROWS // LANES):
        store(table + i * LANES, vmin(vsqrt(load(table + i * LANES)) * splat(0.999), splat(1e30)))
    for i in range(count):
        for unit in range(t.n_units):
            bounds[i * lanes + unit] = table[unit * CHUNK_ROWS + i]


cdef void train_block(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Training* t = <Training*>job
    cdef Py_ssize_t i, step
    memset(t.travel, 0, t.n_units * sizeof(real))
    for i in range(t.count):
        step = t.first + i
        t.x, t.own_bounds = t.block + i * t.rows.width, t.bounds + i * t.lanes
        t.label = t.classes[t.order[step]]
        if t.rule.kind == GLVQ:
            t.losses[step] = step_by_margin(t, t.rates[step])
        else:
            t.losses[step] = step_by_winner(t, t.rates[step])
    t.first += t.count


cdef inline void pull(real* w, const real* x, real rate, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef vec old
    while j < n:
        old = load_upto(w + j, n - j)
        store_upto(w + j, old + splat(rate) * (load_upto(x + j, n - j) - old), n - j)
        j += LANES


cdef inline void move(Training* t, Match match, real rate) noexcept nogil:
    """Towards the row if the prototype has its class, and away from it if not."""
    if match.unit >= 0:
        t.travel[match.unit] += rate * sqrt(match.square)
        rate = rate if t.labels[match.unit] == t.label else -rate
        pull(t.prototypes + match.unit * t.rows.width, t.x, rate, t.rows.width)


cdef inline real step_by_winner(Training* t, real rate) noexcept nogil:
    """Kohonen's and the textbook's rules. The loss is 1 for a wrong winner."""
    cdef Match second, winner = search(t, ANY, -1)
    if winner.unit < 0:
        return INFINITY
    cdef bint right = t.labels[winner.unit] == t.label
    cdef real* own = t.unit_rates + winner.unit
    if t.rule.kind == OLVQ1:
        move(t, winner, rate * own[0])
        own[0] = min(own[0] / (1 + own[0] if right else 1 - own[0]), t.rule.rate_cap)
    elif t.rule.kind <= LVQ2:
        move(t, winner, rate)
        if t.rule.kind == LVQ2 and not right:
            second = search(t, RIGHT, -1)
            move(t, second, rate)
    else:
        second = search(t, ANY, winner.unit)
        if second.unit < 0:
            return not right
        if right != (t.labels[second.unit] == t.label):
            rate *= winner.square > t.rule.window_ratio * t.rule.window_ratio * second.square
        else:
            rate *= t.rule.epsilon * (right and t.rule.kind == LVQ3)
        if rate:
            move(t, winner, rate)
            move(t, second, rate)
    return not right


cdef inline real step_by_margin(Training* t, real rate) noexcept nogil:
    cdef Margin margin = find_margin(t, rate)
    move(t, margin.right, margin.right_rate)
    move(t, margin.wrong, margin.wrong_rate)
    return margin.loss
