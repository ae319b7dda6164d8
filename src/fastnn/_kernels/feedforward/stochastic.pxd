"""Steepest descent with an update after every row.

The first layer's updates wait until the end of a run of rows, which turns its work into matrix
products. Nothing is approximated: had row j moved the weights by x_j e_j', row i's net inputs would
have gained (x_i . x_j) e_j, and that is added instead.
"""

from libc.string cimport memcpy, memset

from fastnn._kernels.common.products cimport Matrix, dot_rows, matrix, multiply_add, transposed
from fastnn._kernels.common.stack cimport Layer, Stack, backward, layer_size
from fastnn._kernels.feedforward.examples cimport (
    Block, Examples, block_size, fetch_targets, output_loss, place_block, prefetch_example,
)
from fastnn._kernels.feedforward.front cimport (
    Front, forward_from_nets, forward_part, front_size, gather_nets, inputs_of, plan_front,
    weights_of,
)
from fastnn._kernels.feedforward.pace cimport Pace, begin_step, end_step
from fastnn._kernels.primitives.vectors cimport (
    LANES, add_scaled, load_upto, real, rescale, splat, store, store_upto, vec,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    RUN = 18  # rows: three tiles of the product
    OVERLAPS = 336  # RUN x RUN, in whole cache lines


cdef struct Stochastic:
    Front front
    real rate
    real[RUN + 1] kept  # the share of the weights that decay leaves after so many steps
    Py_ssize_t first, rows, rows_before
    real* overlaps  # each part's share of the products of the run's rows with one another
    real* moves
    double loss


cdef inline Py_ssize_t plan_runs(
    Stochastic* job, const Stack* stack, const Examples* examples, real rate, real decay
) noexcept nogil:
    """Returns the size of the memory for `run_stochastic`."""
    cdef Py_ssize_t i
    job.front, job.rate, job.kept[0] = plan_front(stack, examples, RUN), rate, 1
    for i in range(RUN):
        job.kept[i + 1] = job.kept[i] * (1 - 2 * rate * decay)
    return front_size(&job.front) + job.front.n_parts * OVERLAPS + RUN * stack.layers[0].n_out


cdef inline int run_stochastic(
    Stochastic* job, real* memory, Pace* pace, Team team
) except -1 nogil:
    cdef const Stack* stack = job.front.stack
    cdef double cost = 2.0 * RUN * layer_size(stack.layers[0])
    job.front.memory, job.overlaps = memory, memory + front_size(&job.front)
    job.moves = job.overlaps + job.front.n_parts * OVERLAPS
    job.first, job.rows_before, job.loss = 0, 0, 0
    memset(job.overlaps, 0, job.front.n_parts * OVERLAPS * sizeof(real))
    while True:
        job.rows = min(job.front.examples.n_rows - job.first, <Py_ssize_t>RUN)
        team.run(_run_part, job, job.front.n_parts, begin_step(pace, cost) * cost, 0)
        if not job.rows:
            return 0
        team.run(_run_rows, job, 1, 0, block_size(stack, RUN) * sizeof(real))
        if job.rows_before == job.rows:
            end_step(pace)
        job.first, job.rows_before = job.first + job.rows, job.rows


cdef inline void _run_part(void* argument, Py_ssize_t part, Worker* worker) noexcept nogil:
    """Apply the last run's moves to a part of the first layer, and begin the next run there."""
    cdef Stochastic* job = <Stochastic*>argument
    cdef Matrix inputs = inputs_of(&job.front, part, job.rows_before)
    cdef Matrix weights = weights_of(&job.front, inputs)
    cdef real* overlaps = job.overlaps + part * OVERLAPS
    cdef Py_ssize_t i
    if job.kept[inputs.rows] != 1:
        rescale(weights.data, job.kept[inputs.rows], weights.rows * weights.columns)
    multiply_add(weights, transposed(inputs), matrix(job.moves, inputs.rows, weights.columns))
    forward_part(&job.front, part, job.first, job.rows)
    for i in range(job.rows):
        inputs.rows = i
        dot_rows(overlaps + i * RUN, inputs, inputs.data + i * inputs.row_step, 0)


cdef inline void _run_rows(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Stochastic* job = <Stochastic*>argument
    cdef const Stack* stack = job.front.stack
    cdef Py_ssize_t i, j, part, width = stack.layers[0].n_out
    cdef real* biases = <real*>stack.weights + stack.n_in * width
    cdef real* overlaps
    cdef Block row, run = place_block(
        stack, job.front.examples, job.first, job.rows, <real*>worker.scratch
    )
    fetch_targets(stack, job.front.examples, job.first, run)
    for part in range(1, job.front.n_parts):
        add_scaled(job.overlaps, job.overlaps, 1, job.overlaps + part * OVERLAPS, OVERLAPS)
    row = run
    row.rows = 1
    for i in range(run.rows):
        if job.front.n_parts == 1:
            prefetch_example(job.front.examples, job.first + RUN + i, 0, stack.n_in)
        overlaps = job.overlaps + i * RUN
        for j in range(i if job.kept[1] != 1 else 0):
            overlaps[j] *= job.kept[i - 1 - j]
        gather_nets(&job.front, i, job.kept[i], row.units)
        multiply_add(
            matrix(row.units, 1, width), matrix(overlaps, 1, i), matrix(job.moves, i, width)
        )
        row.targets = run.targets + i * stack.n_out
        row.weights = run.weights + i * stack.n_out if run.weights else NULL
        job.loss += _train_upper_layers(job, row)
        add_scaled(biases, biases, 1, row.deltas, width)
        memcpy(job.moves + i * width, row.deltas, width * sizeof(real))
    for j in range(run.rows if job.kept[1] != 1 else 0):
        rescale(job.moves + j * width, job.kept[run.rows - 1 - j], width)


cdef inline double _train_upper_layers(const Stochastic* job, Block row) noexcept nogil:
    """One step from the first layer's net inputs on; leaves that layer's deltas, times -rate."""
    cdef const Stack* stack = job.front.stack
    cdef real* weights = <real*>stack.weights
    cdef const real* inputs = row.units
    cdef Py_ssize_t t
    forward_from_nets(stack, row)
    cdef double loss = output_loss(stack, job.front.examples, row, -job.rate)
    backward(stack, row.units, 1, row.deltas, NULL)
    for t in range(1, stack.depth):
        weights += layer_size(stack.layers[t - 1])
        row.deltas += stack.layers[t].n_in
        _update_layer(stack.layers[t], weights, job.kept[1], inputs, row.deltas)
        inputs += stack.layers[t].n_in
    return loss


cdef inline void _update_layer(
    Layer layer, real* weights, real kept, const real* inputs, const real* moves
) noexcept nogil:
    """weights = kept weights + inputs moves'; biases += moves"""
    cdef real[33 * 16] outer
    cdef vec strip = load_upto(moves, layer.n_out), total
    cdef Py_ssize_t i, j, band, height, n = layer.n_out
    # A partial store would stall the next row's load, if that came at once and overlapped it.
    if n == 1:
        _blend(weights, kept, moves[0], inputs, layer.n_in)
    elif n < LANES:
        for band in range(0, layer.n_in, 32):
            height = min(layer.n_in - band, 32)
            for i in range(height):
                store(outer + i * n, splat(inputs[band + i]) * strip)
            _blend(weights + band * n, kept, 1, outer, height * n)
    else:
        for band in range(0, layer.n_in, 16):
            j = 0
            while j < n:
                strip = load_upto(moves + j, n - j)
                for i in range(band, min(band + 16, layer.n_in)):
                    total = splat(kept) * load_upto(weights + i * n + j, n - j)
                    store_upto(weights + i * n + j, total + splat(inputs[i]) * strip, n - j)
                j += LANES
    _blend(weights + layer.n_in * n, 1, 1, moves, n)


cdef inline void _blend(
    real* x, real kept, real factor, const real* y, Py_ssize_t n
) noexcept nogil:
    """x = kept x + factor y"""
    cdef Py_ssize_t i = 0
    cdef vec total
    while i < n:
        total = splat(kept) * load_upto(x + i, n - i) + splat(factor) * load_upto(y + i, n - i)
        store_upto(x + i, total, n - i)
        i += LANES
