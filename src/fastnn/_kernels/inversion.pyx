"""Inversion: the search for the code that generates a pattern, and the online rule built on it.

Each row minimises |pattern - output|^2 / 2 + (code - mean)' precision (code - mean) / 2 by BFGS,
with a line search and an inverse Hessian of its own. Rows share only the passes through the
network, which give each the same bits as it would get alone.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.string cimport memcpy

from fastnn._kernels.patterns cimport (
    Block, Patterns, block_size, explain, make_block, read_patterns, row_weight,
)
from fastnn._kernels.products cimport matrix, multiply, multiply_add, transposed
from fastnn._kernels.stack cimport (
    Layer, Stack, add_weight_gradient, layer_size, make_stack, transpose_weights,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted
from fastnn._kernels.vectors cimport (
    add_scaled, ceil_div, clip_at_zero, copy_vector, dot, padded, real, rescale,
)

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
    const real* inverse_hessian
    Py_ssize_t max_steps
    real tolerance
    bint positive
    # The online rule
    const real* rates
    real decay
    bint normalized


cdef struct Search:
    Py_ssize_t index, n_steps
    real step
    real* gradient
    real* direction
    real* inverse_hessian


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
    cdef const real[::1] mean = search.mean
    cdef const real[:, ::1] precision = search.precision, inverse_hessian = search.inverse_hessian
    job.mean, job.precision = &mean[0], &precision[0, 0]
    job.inverse_hessian = &inverse_hessian[0, 0]
    job.max_steps, job.tolerance, job.positive = search.max_steps, search.tolerance, search.positive

    results = np.empty((2, job.n_rows), patterns.X.dtype)
    cdef real[:, ::1] view = results
    cdef real[::1] transposes = np.empty(job.stack.n_weights, patterns.X.dtype)
    job.losses, job.costs, job.stack.transposes = &view[0, 0], &view[1, 0], &transposes[0]
    transpose_weights(&job.stack, 0)
    return results[0], results[1], transposes


cdef inline Py_ssize_t search_size(Py_ssize_t k) noexcept nogil:
    return 2 * padded(k) + padded(k * k)


cdef Py_ssize_t scratch_size(const Job* job) noexcept nogil:
    cdef Py_ssize_t n = job.n_searches, k = job.stack.n_in
    return n * (search_size(k) + 2 * k) + 4 * k + padded(block_size(&job.stack, n))


cdef void invert_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    invert_range(
        job, chunk_start(chunk, job.n_chunks, job.n_rows),
        chunk_start(chunk + 1, job.n_chunks, job.n_rows), worker,
    )


cdef void invert_range(Job* job, Py_ssize_t index, Py_ssize_t end, Worker* worker) noexcept nogil:
    """Keep a block of searches under way, giving the place of one that ends to the next row."""
    cdef Py_ssize_t i, n = 0, k = job.stack.n_in
    cdef Search[MOST_SEARCHES] searches
    cdef Py_ssize_t[MOST_SEARCHES] rows
    cdef real* room = <real*>worker.scratch
    cdef Block block = make_block(&job.stack, job.n_searches, room)
    room += padded(block_size(&job.stack, job.n_searches))
    for i in range(job.n_searches):
        searches[i] = Search(0, 0, 0, room, room + padded(k), room + 2 * padded(k))
        room += search_size(k)
    cdef real* centred = room
    cdef real* pull = room + job.n_searches * k  # the prior's gradient
    cdef real* spare = room + 2 * job.n_searches * k

    while (n or index < end) and not interrupted(worker):
        while n < job.n_searches and index < end:
            begin(job, &searches[n], index)
            n, index = n + 1, index + 1
        for i in range(n):
            rows[i] = job.rows[searches[i].index]
            propose(job, &searches[i], block.codes + i * k)
            add_scaled(centred + i * k, block.codes + i * k, -1, job.mean, k)
        explain(&job.stack, &job.patterns, rows, n, block)
        multiply(matrix(pull, n, k), matrix(centred, n, k), matrix(job.precision, k, k), NULL)
        add_scaled(block.gradients, block.gradients, 1, pull, n * k)
        for i in range(n - 1, -1, -1):
            if not advance(
                job, &searches[i], block.codes + i * k, block.gradients + i * k, block.costs[i],
                block.costs[i] + dot(centred + i * k, pull + i * k, k) / 2, spare,
            ):
                n -= 1
                searches[i], searches[n] = searches[n], searches[i]


cdef inline void begin(Job* job, Search* search, Py_ssize_t index) noexcept nogil:
    search.index, search.n_steps = index, -1
    job.losses[index] = job.costs[index] = INFINITY


cdef inline void propose(Job* job, Search* search, real* trial) noexcept nogil:
    cdef Py_ssize_t k = job.stack.n_in
    cdef real* code = job.codes + search.index * k
    if search.n_steps < 0:
        copy_vector(trial, code, k)
    else:
        add_scaled(trial, code, search.step, search.direction, k)
    if job.positive:
        clip_at_zero(trial, k)


cdef bint advance(
    Job* job, Search* search, const real* trial, const real* gradient, real loss, real cost,
    real* spare,
) noexcept nogil:
    """Take or refuse the trial code, and say whether the search goes on."""
    cdef Py_ssize_t k = job.stack.n_in
    cdef real* code = job.codes + search.index * k
    cdef real* move = spare
    search.n_steps += 1
    if search.n_steps == 0:
        memcpy(search.inverse_hessian, job.inverse_hessian, k * k * sizeof(real))
    else:
        add_scaled(move, trial, -1, code, k)
        if not cost - job.costs[search.index] < min(0, 1e-4 * dot(search.gradient, move, k)):
            search.step /= 4
            return search.step > SMALLEST_STEP and search.n_steps < job.max_steps
        learn_curvature(job, search, gradient, spare)

    copy_vector(code, trial, k)
    copy_vector(search.gradient, gradient, k)
    job.losses[search.index], job.costs[search.index], search.step = loss, cost, 1
    return aim(job, search, spare) > job.tolerance * cost and search.n_steps < job.max_steps


cdef inline void hold_bounds(Job* job, Search* search, real* vector) noexcept nogil:
    """Zero the entries of the variables that press against the bound at zero."""
    cdef Py_ssize_t j, k = job.stack.n_in
    cdef real* code = job.codes + search.index * k
    if job.positive:
        for j in range(k):
            vector[j] = 0 if (code[j] <= 0) & (search.gradient[j] > 0) else vector[j]


cdef inline void learn_curvature(
    Job* job, Search* search, const real* gradient, real* spare
) noexcept nogil:
    """BFGS's update H += s u' + u s', for the move s, which begins `spare`."""
    cdef Py_ssize_t k = job.stack.n_in
    cdef real* s = spare
    cdef real* u = spare + k
    cdef real* y = spare + 3 * k
    add_scaled(y, gradient, -1, search.gradient, k)
    hold_bounds(job, search, y)
    cdef real curvature = dot(s, y, k)
    if not curvature > 1e-4 * abs(dot(s, search.gradient, k)):
        return
    multiply(matrix(u, 1, k), matrix(y, 1, k), matrix(search.inverse_hessian, k, k), NULL)
    add_scaled(u, u, -(1 + dot(y, u, k) / curvature) / 2, s, k)
    rescale(u, -1 / curvature, k)
    copy_vector(u + k, s, k)  # so that the rows (s, u) and (u, s) overlap
    multiply_add(
        matrix(search.inverse_hessian, k, k), transposed(matrix(s, 2, k)), matrix(u, 2, k)
    )


cdef inline real aim(Job* job, Search* search, real* downhill) noexcept nogil:
    """Set the direction to -H g, and return the fall in cost that it promises."""
    cdef Py_ssize_t k = job.stack.n_in
    add_scaled(downhill, search.gradient, -2, search.gradient, k)
    hold_bounds(job, search, downhill)
    multiply(
        matrix(search.direction, 1, k), matrix(downhill, 1, k),
        matrix(search.inverse_hessian, k, k), NULL,
    )
    hold_bounds(job, search, search.direction)
    return dot(downhill, search.direction, k) / 2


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
        explain(stack, &job.patterns, job.rows + i, 1, block)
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
