"""Learning vector quantisation, one row at a time.

Few prototypes move in a step. So while one thread trains on a run of rows, the others screen the
next run for lower bounds on its distances, which still hold once each prototype's travel since then
is taken off. A step measures only the prototypes whose bound could beat the best so far.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastnn._kernels.competitive.distances cimport (
    EUCLIDEAN, aligned, copy_row, make_rows, prefetch_row, view_rows,
)
from fastnn._kernels.competitive.relevances cimport train_relevances
from fastnn._kernels.competitive.screen cimport (
    BLOCK, bound_block, make_screen, screen_bytes, survey_units,
    workspace_bytes,
)
from fastnn._kernels.competitive.subclasses cimport (
    ANY, RIGHT, Margin, Match, Rule, Training, find_margin, search,
)
from fastnn._kernels.primitives.integers cimport prefetch
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, load_upto, padded, real, real_dtype, splat, store_upto, vec,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:  # in the order of fastnn.competitive.lvq_training.RULES
    LVQ1, LVQ2, LVQ21, LVQ3, OLVQ1, GLVQ, GMLVQ

cdef enum:
    SHORTEST_RUN = 96
    LONGEST_RUN = 384
    FEW_UNITS = 8  # it is quicker to measure them all than to bound them


cdef struct Runs:
    Training coming  # a copy, so that the threads that screen share no cache line with the trainer
    Training current


def online_steps(
    const real[:, ::1] X, space, const int32_t[::1] classes, const Py_ssize_t[::1] order,
    const real[::1] rates, rule, real[:, ::1] prototypes, const int32_t[::1] labels,
    real[::1] unit_rates, real[:, ::1] omega, Team team not None,
):
    """Present the rows in `order`, and return each step's loss.

    `rule` is (kind, window ratio, epsilon, steepness, cap on unit_rates, relevance rate). Only
    OLVQ1 uses `unit_rates`, and only GMLVQ `omega`.
    """
    cdef Runs runs
    cdef Training* t = &runs.current
    cdef Training* coming = &runs.coming
    cdef Py_ssize_t unit, width = X.shape[1]
    losses = np.empty(len(order), real_dtype())
    cdef real[::1] loss_view = losses
    t.rows, t.rule = make_rows(X, space), Rule(rule[0], rule[1], rule[2], rule[3], rule[4], rule[5])
    t.classes, t.order, t.rates, t.n_steps = &classes[0], &order[0], &rates[0], len(order)
    t.unit_rates, t.losses, t.prototypes = &unit_rates[0], &loss_view[0], &prototypes[0, 0]
    t.n_units, t.lanes, t.first, t.count = len(prototypes), padded(len(prototypes)), 0, 0
    t.omega = &omega[0, 0] if t.rule.kind == GMLVQ else NULL
    t.bounded = False
    cdef real[::1] memory = np.zeros((4 + 2 * LONGEST_RUN) * t.lanes + width + LANES, real_dtype())
    t.labels = <real*>aligned(&memory[0])
    t.travel, t.recent, t.costs = t.labels + t.lanes, t.labels + 2 * t.lanes, t.labels + 3 * t.lanes
    t.bounds = t.costs + t.lanes
    cdef real* spare_bounds = t.bounds + LONGEST_RUN * t.lanes
    t.row, t.compared = spare_bounds + LONGEST_RUN * t.lanes, t.prototypes
    cdef unsigned char[::1] screen = np.empty(screen_bytes(t.n_units, width), np.uint8)
    t.screen = make_screen(prototypes, EUCLIDEAN, &screen[0])
    cdef size_t scratch = BLOCK * width * sizeof(real) + workspace_bytes(t.n_units, width)
    with nogil:
        for unit in range(t.n_units):
            t.labels[unit] = labels[unit]
        for unit in range(t.n_units, t.lanes):
            t.travel[unit] = -INFINITY
        if t.omega:
            team.run(train_relevances, t, 1, 0, (t.n_units + 9) * width * sizeof(real))
        while t.first < t.n_steps:
            coming[0] = t[0]
            coming.first, coming.bounds, spare_bounds = t.first + t.count, spare_bounds, t.bounds
            coming.count = min(t.n_steps - coming.first, run_length(t))
            coming.bounded = t.n_units > FEW_UNITS and survey_units(&coming.screen)
            team.run(
                train_or_bound, &runs, 1 + coming.bounded * ceil_div(coming.count, BLOCK),
                0.25 * coming.count * t.n_units * width, scratch,
            )
            t.first, t.count, t.bounds = coming.first, coming.count, coming.bounds
            t.bounded = coming.bounded
    return losses


cdef inline Py_ssize_t run_length(const Training* t) noexcept nogil:
    """Long runs need fewer hand-overs, but a high rate soon loosens their bounds."""
    cdef double rate = t.rates[t.first] * (t.unit_rates[0] if t.rule.kind == OLVQ1 else 1)
    return BLOCK * <Py_ssize_t>(max(LONGEST_RUN / max(16 * rate, 1.0), SHORTEST_RUN) / BLOCK)


cdef void train_or_bound(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    if chunk:
        bound_rows(&(<Runs*>job).coming, (chunk - 1) * BLOCK, <real*>worker.scratch)
    else:
        train_run(&(<Runs*>job).current)


cdef void bound_rows(const Training* t, Py_ssize_t first, real* rows) noexcept nogil:
    cdef Py_ssize_t i, width = t.rows.width
    cdef Py_ssize_t count = min(t.count - first, <Py_ssize_t>BLOCK), step = t.first + first
    for i in range(count):
        prefetch_row(&t.rows, t.order[min(step + i + 4, t.n_steps - 1)])
        copy_row(&t.rows, t.order[step + i], rows + i * width)
    bound_block(&t.screen, rows + BLOCK * width, rows, count, t.bounds + first * t.lanes)


cdef void train_run(Training* t) noexcept nogil:
    cdef Py_ssize_t i, step, ahead, unit
    memcpy(t.travel, t.recent, t.n_units * sizeof(real))
    memset(t.recent, 0, t.n_units * sizeof(real))
    for i in range(t.count):
        step, ahead = t.first + i, t.order[min(t.first + i + 4, t.n_steps - 1)]
        prefetch_row(&t.rows, ahead)
        prefetch(t.classes + ahead)
        for unit in range(0, t.lanes, 8):
            prefetch(t.bounds + (i + 4) * t.lanes + unit)
        t.x, t.own_bounds = view_rows(&t.rows, t.order[step], 1, t.row), t.bounds + i * t.lanes
        t.label = t.classes[t.order[step]]
        if t.rule.kind == GLVQ:
            t.losses[step] = step_by_margin(t, t.rates[step])
        else:
            t.losses[step] = step_by_winner(t, t.rates[step])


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
        t.recent[match.unit] += rate * sqrt(match.square)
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
