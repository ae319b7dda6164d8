"""Learning vector quantisation, one row at a time.

Few prototypes move in a step. So while one thread trains on a run of rows, the others screen the
next run for lower bounds on its distances, which still hold once each prototype's travel since then
is taken off. A step measures only the prototypes whose bound could beat the best so far. If the
prototypes are few, it just measures them all.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastnn._kernels.competitive.distances cimport (
    EUCLIDEAN, aligned, copy_row, make_rows, prefetch_row,
)
from fastnn._kernels.competitive.least cimport Match
from fastnn._kernels.competitive.movers cimport (
    are_few, make_movers, measure_all, movers_size, present, pull, pull_winner, read_movers,
)
from fastnn._kernels.competitive.relevances cimport (
    Relevances, lay_out, relevances_size, train_relevances,
)
from fastnn._kernels.competitive.scores cimport (
    BLOCK, make_screen, screen_bytes, survey_units, workspace_bytes,
)
from fastnn._kernels.competitive.screen cimport bound_block
from fastnn._kernels.competitive.subclasses cimport (
    ANY, RIGHT, Margin, Rule, Training, add_at, find_margin, search,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, copy_vector, padded, prefetch, real, real_dtype, splat, store,
)
from fastnn._kernels.team cimport Team, Worker, interrupted

cdef enum:  # in the order of fastnn.competitive.lvq_training.RULES
    LVQ1, LVQ2, LVQ21, LVQ3, OLVQ1, GLVQ, GMLVQ

cdef enum:
    SHORTEST_RUN = 96
    LONGEST_RUN = 384
    BOUNDED_CYCLES = 400  # for a step, roughly

cdef real[2] SIGNS = [-1, 1]  # looked up, since a branch would be unpredictable


cdef struct Runs:
    Training coming  # a copy, so that the threads that screen share no cache line with the trainer
    Training current


def online_steps(
    const real[:, ::1] X, space, const int32_t[::1] classes, const Py_ssize_t[::1] order,
    const real[::1] rates, rule, real[:, ::1] prototypes, const int32_t[::1] labels,
    real[::1] unit_rates, double miss_rate, real[:, ::1] omega, Team team not None,
):
    """Present the rows in `order`, and return each step's loss and the new `miss_rate`.

    `rule` holds the fields of a `Rule`. Only OLVQ1 uses `unit_rates`, and only GMLVQ `omega`.
    """
    cdef Runs runs
    cdef Training* t = &runs.current
    cdef Py_ssize_t unit, width = X.shape[1], n_units = len(prototypes), lanes = padded(n_units)
    losses = np.empty(len(order), real_dtype())
    cdef real[::1] loss_view = losses
    t.rows = make_rows(X, space)
    t.rule = Rule(rule[0], rule[1], rule[2], rule[3], rule[4], rule[5], rule[6])
    t.classes, t.order, t.rates, t.n_steps = &classes[0], &order[0], &rates[0], len(order)
    t.unit_rates, t.losses, t.lanes, t.miss_rate = &unit_rates[0], &loss_view[0], lanes, miss_rate
    t.few = are_few(n_units, width, BOUNDED_CYCLES) and t.rule.kind != GMLVQ
    cdef real[::1] memory = np.zeros(3 * lanes + movers_size(n_units, width), real_dtype())
    t.travel = <real*>aligned(&memory[0])
    t.recent, t.costs = t.travel + lanes, t.travel + 2 * lanes
    t.units = make_movers(&prototypes[0, 0], n_units, width, not t.few, t.costs + lanes)
    t.bounded, t.own, t.first, t.count = False, t.units.measures, 0, t.n_steps
    for unit in range(n_units):
        t.units.labels[unit] = labels[unit]
    for unit in range(n_units, lanes):
        t.travel[unit] = -INFINITY

    if t.rule.kind == GMLVQ:
        learn_metric(t, prototypes, omega, team)
        return losses, miss_rate
    if t.few:
        with nogil:
            team.run(train_or_bound, &runs, 1, 0, 0)
    else:
        train_in_runs(&runs, team)
    read_movers(&prototypes[0, 0], &t.units)
    return losses, t.miss_rate


cdef int learn_metric(
    Training* t, real[:, ::1] prototypes, real[:, ::1] omega, Team team
) except -1:
    cdef Relevances r
    cdef Py_ssize_t i, n_units = t.units.n_units, width = t.units.width, n = t.units.step
    cdef Py_ssize_t size = movers_size(n_units, width)
    cdef real[::1] memory = np.zeros(size + relevances_size(n), real_dtype())
    with nogil:
        r.training = t
        r.prototypes = make_movers(&prototypes[0, 0], n_units, width, True, &memory[0])
        lay_out(&r, <real*>aligned(&memory[size]))
        for i in range(width):
            copy_vector(r.omega + i * n, &omega[i, 0], width)
        train_relevances(&r, team)
        for i in range(width):
            copy_vector(&omega[i, 0], r.omega + i * n, width)
        read_movers(&prototypes[0, 0], &r.prototypes)
    return 0


cdef int train_in_runs(Runs* runs, Team team) except -1:
    cdef Training* t = &runs.current
    cdef Training* coming = &runs.coming
    cdef Py_ssize_t n_units = t.units.n_units, n = t.units.step
    cdef real[::1] bounds = np.empty(2 * LONGEST_RUN * t.lanes + LANES, real_dtype())
    cdef unsigned char[::1] screen = np.empty(screen_bytes(n_units, n), np.uint8)
    t.screen = make_screen(t.units.values, n_units, n, EUCLIDEAN, &screen[0])
    t.bounds, t.count = <real*>aligned(&bounds[0]), 0
    cdef real* spare_bounds = t.bounds + LONGEST_RUN * t.lanes
    with nogil:
        while t.first < t.n_steps:
            coming[0] = t[0]
            coming.first, coming.bounds, spare_bounds = t.first + t.count, spare_bounds, t.bounds
            coming.count = min(t.n_steps - coming.first, run_length(t))
            coming.bounded = coming.count and survey_units(&coming.screen)
            team.run(
                train_or_bound, runs, 1 + coming.bounded * ceil_div(coming.count, BLOCK),
                0.25 * coming.count * (n_units + 32) * (n + 16),
                BLOCK * n * sizeof(real) + workspace_bytes(n_units, n),
            )
            t.first, t.count, t.bounds = coming.first, coming.count, coming.bounds
            t.bounded = coming.bounded
    return 0


cdef inline Py_ssize_t run_length(const Training* t) noexcept nogil:
    """Long runs need fewer hand-overs, but a high rate soon loosens their bounds."""
    cdef double rate = t.rates[t.first] * (t.unit_rates[0] if t.rule.kind == OLVQ1 else 1)
    return BLOCK * <Py_ssize_t>(max(LONGEST_RUN / max(16 * rate, 1.0), SHORTEST_RUN) / BLOCK)


cdef void train_or_bound(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    if chunk:
        bound_rows(&(<Runs*>job).coming, (chunk - 1) * BLOCK, <real*>worker.scratch)
    else:
        train_run(&(<Runs*>job).current, worker)


cdef void bound_rows(const Training* t, Py_ssize_t first, real* rows) noexcept nogil:
    cdef Py_ssize_t i, width = t.units.step
    cdef Py_ssize_t count = min(t.count - first, <Py_ssize_t>BLOCK), step = t.first + first
    for i in range(count):
        prefetch_row(&t.rows, t.order[min(step + i + 4, t.n_steps - 1)])
        store(rows + (i + 1) * width - LANES, splat(0))
        copy_row(&t.rows, t.order[step + i], rows + i * width)
    bound_block(&t.screen, rows + BLOCK * width, rows, count, t.bounds + first * t.lanes)


cdef void train_run(Training* t, Worker* worker) noexcept nogil:
    cdef Py_ssize_t i, step, unit
    memcpy(t.travel, t.recent, t.units.n_units * sizeof(real))
    memset(t.recent, 0, t.units.n_units * sizeof(real))
    if not t.bounded:
        memset(t.travel, 0, t.units.n_units * sizeof(real))
    for i in range(t.count):
        if i % 1024 == 1023 and interrupted(worker):
            return
        step = t.first + i
        prefetch(t.classes + t.order[min(step + 16, t.n_steps - 1)])
        t.x = present(&t.units, &t.rows, t.order, step, t.n_steps)
        t.label = t.classes[t.order[step]]
        t.own = t.bounds + i * t.lanes if t.bounded else t.units.measures
        if t.bounded:
            for unit in range(0, t.lanes, 8):
                prefetch(t.own + 4 * t.lanes + unit)
        if t.rule.kind == GLVQ:
            t.losses[step] = step_by_margin(t, t.rates[step])
        else:
            t.losses[step] = step_by_winner(t, t.rates[step])


cdef inline void move(Training* t, Match match, real rate) noexcept nogil:
    """Towards the row if the prototype has its class, and away from it if not."""
    if match.unit < 0:
        return
    if t.bounded:
        add_at(t.travel, match.unit, rate * sqrt(match.measure))
    t.recent[match.unit] += rate * sqrt(match.measure)
    pull(&t.units, match.unit, t.x, rate * SIGNS[t.units.labels[match.unit] == t.label])


cdef inline real step_by_winner(Training* t, real rate) noexcept nogil:
    """Kohonen's and the textbook's rules. The loss is 1 for a wrong winner."""
    cdef Match second, winner
    # LVQ1 and OLVQ1 hold pushes to half of the pulls, or the prototypes could leave the data.
    cdef real[2] shares = [1, 1]
    if 3 * t.miss_rate > 1:
        shares[0] = (1 - t.miss_rate) / (2 * t.miss_rate)
    if t.rule.kind == LVQ1 and t.few:
        winner = pull_winner(&t.units, t.x, t.label, rate, -rate * shares[0])
    else:
        winner = search(t, ANY) if t.bounded else measure_all(&t.units, t.x)
    if not winner.measure < INFINITY:
        return INFINITY
    cdef bint right = t.units.labels[winner.unit] == t.label
    cdef real* own = t.unit_rates + winner.unit
    t.miss_rate += (1 - right - t.miss_rate) * t.rule.miss_weight
    if t.rule.kind == LVQ1:
        if not t.few:
            move(t, winner, rate * shares[right])
    elif t.rule.kind == OLVQ1:
        move(t, winner, rate * shares[right] * own[0])
        own[0] = min(own[0] / (1 + SIGNS[right] * shares[right] * own[0]), t.rule.rate_cap)
    elif t.rule.kind == LVQ2:
        move(t, winner, rate)
        if not right:
            move(t, search(t, RIGHT), rate)
    else:
        add_at(t.own, winner.unit, INFINITY)
        second = search(t, ANY)
        if second.unit < 0:
            return not right
        if right != (t.units.labels[second.unit] == t.label):
            rate *= winner.measure > t.rule.window_ratio * t.rule.window_ratio * second.measure
        else:
            rate *= t.rule.epsilon * (right and t.rule.kind == LVQ3)
        if rate:
            move(t, winner, rate)
            move(t, second, rate)
    return not right


cdef inline real step_by_margin(Training* t, real rate) noexcept nogil:
    if not t.bounded:
        measure_all(&t.units, t.x)
    cdef Margin margin = find_margin(t, rate)
    move(t, margin.right, margin.right_rate)
    move(t, margin.wrong, margin.push_rate)
    return margin.loss
