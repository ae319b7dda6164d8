"""Inversion: the search for the code that generates a pattern, and the online rule built on it.

Each row minimises |pattern - output|^2 / 2 + (code - mean)' precision (code - mean) / 2 by BFGS,
with a line search and an inverse Hessian of its own. Rows share only the passes through the
network, which give each the same bits as it would get alone.
"""

import numpy as np

from libc.string cimport memset

from fastnn._kernels.common.patterns cimport Patterns, read_patterns, row_weight
from fastnn._kernels.common.products cimport matrix, multiply
from fastnn._kernels.common.stack cimport (
    Layer, Stack, add_weight_gradient, layer_size, make_stack, transpose_weights,
)
from fastnn._kernels.generative.definite cimport Update, copy_padded, pad_vector, update_and_apply
from fastnn._kernels.generative.errors cimport Block, block_size, explain, make_block
from fastnn._kernels.generative.guess cimport Guess, guess_size, make_guess
from fastnn._kernels.primitives.vectors cimport (
    add_scaled, ceil_div, clip_at_zero, copy_vector, dot, optional, padded, real, rescale,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    MOST_SEARCHES = 24  # under way at once in a thread

cdef double SMALLEST_STEP = 1e-4


cdef struct Job:
    Stack stack
    Patterns patterns
    const Py_ssize_t* rows
    Py_ssize_t n_rows, n_chunks, n_searches
    real* codes
    real* losses
    real* costs
    const real* mean
    const real* precision
    const real* hessian  # its inverse, unless there is a guess
    Guess guess
    Py_ssize_t max_steps
    real tolerance
    bint positive
    # The online rule
    const real* rates
    real decay
    bint normalized


cdef struct Search:
    # Vectors are padded. The inverse Hessian is H + s u' + u s', until the next pass over H.
    Py_ssize_t index, n_steps
    real step
    real* code
    real* gradient
    real* direction
    real* s
    real* u
    real* H


def invert(
    const Py_ssize_t[:, ::1] layout,
    const real[::1] weights,
    patterns,
    const Py_ssize_t[::1] rows,
    real[:, ::1] codes,
    search,
    Team team not None,
):
    """Improve codes[i] for the pattern rows[i]. Returns their losses, and with the prior's cost."""
    cdef Job job
    results = prepare(&job, layout, &weights[0], patterns, rows, codes, search)
    cdef Py_ssize_t k = job.stack.n_in
    job.n_searches = max(1, min(<Py_ssize_t>MOST_SEARCHES, job.n_rows, (1 << 20) // (k * k)))
    job.n_chunks = min(ceil_div(job.n_rows, 24), max(16, job.n_rows // 256))
    with nogil:
        team.run(
            invert_chunk, &job, job.n_chunks,
            job.n_rows * 20 * (2.0 * job.stack.n_weights + 24 * job.stack.n_units),
            scratch_size(&job) * sizeof(real),
        )
    return results[:2]


def online_epoch(
    const Py_ssize_t[:, ::1] layout,
    real[::1] weights,
    patterns,
    const Py_ssize_t[::1] rows,
    real[:, ::1] codes,
    search,
    const real[::1] rates,
    double decay,
    bint normalized,
    Team team not None,
):
    """For each i in turn: invert the pattern rows[i] from codes[i], then step the weights.

    W += rates[i] (delta x' - decay W). If `normalized`, the rate is divided by 1 plus the summed
    squares of all layers' inputs. Returns the losses before each step.
    """
    cdef Job job
    results = prepare(&job, layout, &weights[0], patterns, rows, codes, search)
    job.n_searches, job.rates, job.decay, job.normalized = 1, &rates[0], decay, normalized
    with nogil:
        team.run(learn_online, &job, 1, 0, scratch_size(&job) * sizeof(real))
    return results[0]


cdef tuple prepare(
    Job* job, const Py_ssize_t[:, ::1] layout, const real* weights, patterns,
    const Py_ssize_t[::1] rows, real[:, ::1] codes, search,
):
    """Set up a job, and return its losses, its costs, and the room that must outlive it."""
    job.stack, job.patterns = make_stack(layout, weights), read_patterns(patterns)
    job.rows, job.n_rows, job.codes = &rows[0], rows.shape[0], &codes[0, 0]
    cdef const real[::1] mean = search.mean, floor = search.floor, net = search.net
    cdef const real[:, ::1] precision = search.precision, hessian = search.hessian
    job.mean, job.precision, job.hessian = &mean[0], &precision[0, 0], &hessian[0, 0]
    job.guess = Guess(optional(floor), optional(net), job.hessian)
    job.max_steps, job.tolerance, job.positive = search.max_steps, search.tolerance, search.positive

    results = np.empty((2, job.n_rows), patterns.X.dtype)
    cdef real[:, ::1] view = results
    cdef real[::1] transposes = np.empty(job.stack.n_weights, patterns.X.dtype)
    job.losses, job.costs, job.stack.transposes = &view[0, 0], &view[1, 0], &transposes[0]
    transpose_weights(&job.stack, 0)
    return results[0], results[1], transposes


cdef inline Py_ssize_t search_size(Py_ssize_t k) noexcept nogil:
    return (5 + k) * padded(k)


cdef Py_ssize_t scratch_size(const Job* job) noexcept nogil:
    cdef Py_ssize_t n = job.n_searches, k = job.stack.n_in
    return (
        padded(block_size(&job.stack, n)) + n * search_size(k) + 2 * padded(n * k)
        + guess_size(&job.stack)
    )


cdef void invert_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    invert_range(
        job, chunk_start(chunk, job.n_chunks, job.n_rows),
        chunk_start(chunk + 1, job.n_chunks, job.n_rows), worker,
    )


cdef void invert_range(Job* job, Py_ssize_t index, Py_ssize_t end, Worker* worker) noexcept nogil:
    """Keep a block of searches under way, giving the place of one that ends to the next row."""
    cdef Py_ssize_t i, n = 0, k = job.stack.n_in, w = padded(k)
    cdef Search[MOST_SEARCHES] searches
    cdef Py_ssize_t[MOST_SEARCHES] rows
    cdef real* room = <real*>worker.scratch
    cdef Block block = make_block(&job.stack, job.n_searches, room)
    room += padded(block_size(&job.stack, job.n_searches))
    for i in range(job.n_searches):
        searches[i] = Search(
            0, 0, 0, room, room + w, room + 2 * w, room + 3 * w, room + 4 * w, room + 5 * w
        )
        room += search_size(k)
    cdef real* centred = room
    cdef real* pull = centred + padded(job.n_searches * k)  # the prior's gradient
    cdef real* spare = pull + padded(job.n_searches * k)

    while (n or index < end) and not interrupted(worker):
        while n < job.n_searches and index < end:
            begin(job, &searches[n], index, spare)
            n, index = n + 1, index + 1
        for i in range(n):
            rows[i] = job.rows[searches[i].index]
            add_scaled(spare, searches[i].code, searches[i].step, searches[i].direction, w)
            if job.positive:
                clip_at_zero(spare, w)
            copy_vector(block.codes + i * k, spare, k)
            add_scaled(centred + i * k, spare, -1, job.mean, k)
        explain(&job.stack, &job.patterns, rows, n, block, 0)
        multiply(matrix(pull, n, k), matrix(centred, n, k), matrix(job.precision, k, k), NULL)
        add_scaled(block.gradients, block.gradients, 1, pull, n * k)
        for i in range(n - 1, -1, -1):
            if not advance(
                job, &searches[i], block.codes + i * k, block.gradients + i * k, block.costs[i],
                block.costs[i] + dot(centred + i * k, pull + i * k, k) / 2, spare,
            ):
                copy_vector(job.codes + searches[i].index * k, searches[i].code, k)
                n -= 1
                searches[i], searches[n] = searches[n], searches[i]


cdef inline void begin(Job* job, Search* search, Py_ssize_t index, real* spare) noexcept nogil:
    cdef Py_ssize_t k = job.stack.n_in
    search.index, search.n_steps, search.step = index, -1, 0
    memset(search.code, 0, 5 * padded(k) * sizeof(real))
    pad_vector(search.code, job.codes + index * k, k)
    if job.guess.floor:
        make_guess(
            &job.stack, &job.patterns, job.rows[index], job.guess, search.code, search.H, spare
        )
    else:
        copy_padded(search.H, job.hessian, k)


cdef bint advance(
    Job* job, Search* search, const real* trial, const real* gradient, real loss, real cost,
    real* spare,
) noexcept nogil:
    """Take or refuse the trial code, and say whether the search goes on."""
    cdef Py_ssize_t k = job.stack.n_in, w = padded(k)
    cdef real* move = spare
    cdef real* change = spare + w
    pad_vector(move, trial, k)
    add_scaled(move, move, -1, search.code, w)
    cdef real slope = dot(search.gradient, move, w)
    search.n_steps += 1
    if search.n_steps and not cost - job.costs[search.index] < min(0, 1e-4 * slope):
        search.step /= 4
        return search.step > SMALLEST_STEP and search.n_steps < job.max_steps

    job.losses[search.index], job.costs[search.index] = loss, cost
    search.step = 0.5 if job.guess.floor and not search.n_steps else 1  # from afar, it overshoots
    pad_vector(change, gradient, k)
    add_scaled(change, change, -1, search.gradient, w)
    hold_bounds(job, search, change)
    pad_vector(search.code, trial, k)
    pad_vector(search.gradient, gradient, k)
    cdef real curvature = dot(move, change, w)
    if not (search.n_steps and curvature > 1e-4 * abs(slope)):
        curvature = 0
    return (
        aim(job, search, move, change, curvature, spare + 2 * w) > job.tolerance * cost
        and search.n_steps < job.max_steps
    )


cdef inline void hold_bounds(Job* job, Search* search, real* vector) noexcept nogil:
    """Zero the entries of the variables that press against the bound at zero."""
    cdef Py_ssize_t j
    if job.positive:
        for j in range(padded(job.stack.n_in)):
            vector[j] = 0 if (search.code[j] <= 0) & (search.gradient[j] > 0) else vector[j]


cdef inline real aim(
    Job* job, Search* search, const real* move, const real* change, real curvature, real* spare
) noexcept nogil:
    """Make BFGS's update, unless `curvature` is 0, and turn to -H g; returns the promised fall."""
    cdef Py_ssize_t k = job.stack.n_in, w = padded(k)
    cdef real* downhill = spare
    cdef real* u = spare + w
    cdef real* direction = search.direction
    add_scaled(downhill, search.gradient, -2, search.gradient, w)
    hold_bounds(job, search, downhill)
    update_and_apply(Update(search.H, search.s, search.u, change, downhill, u, direction), k)
    if curvature:
        add_scaled(u, u, -(1 + dot(change, u, w) / curvature) / 2, move, w)
        copy_vector(search.s, move, w)
        rescale(search.s, -1 / curvature, w)
        copy_vector(search.u, u, w)
        add_scaled(direction, direction, dot(u, downhill, w), search.s, w)
        add_scaled(direction, direction, dot(search.s, downhill, w), u, w)
    else:
        memset(search.s, 0, w * sizeof(real))
    hold_bounds(job, search, direction)
    return dot(downhill, direction, w) / 2


cdef void learn_online(void* argument, Py_ssize_t _chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Stack* stack = &job.stack
    cdef Block block = make_block(stack, 1, <real*>worker.scratch)
    cdef Py_ssize_t i, t, k = stack.n_in
    cdef Layer layer
    cdef real* weights
    cdef real rate
    for i in range(job.n_rows):
        invert_range(job, i, i + 1, worker)
        if interrupted(worker):
            return
        copy_vector(block.codes, job.codes + i * k, k)
        explain(stack, &job.patterns, job.rows + i, 1, block, 0)
        rate = job.rates[i] * row_weight(&job.patterns, job.rows[i])
        if job.normalized:
            rate /= (
                1 + dot(block.codes, block.codes, k)
                + dot(block.units, block.units, stack.n_units - stack.n_out)
            )
        weights = <real*>stack.weights
        for t in range(stack.depth):
            layer = stack.layers[t]
            rescale(weights, 1 - rate * job.decay, layer.n_in * layer.n_out)
            weights += layer_size(layer)
        rescale(block.deltas, -rate, stack.n_units)
        add_weight_gradient(stack, block.codes, block.units, block.deltas, 1, <real*>stack.weights)
        transpose_weights(stack, 0)
