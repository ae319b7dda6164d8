"""Steepest descent with an update after every row.

The first layer's updates wait until the end of a run of rows, which turns its work into matrix
products. Nothing is approximated: had row j moved the weights by x_j e_j', row i's net inputs would
have gained (x_i . x_j) e_j, and that is added instead.
"""

from libc.string cimport memcpy

from fastnn._kernels.common.buffers cimport whole_lines
from fastnn._kernels.common.products cimport (
    add_weighted_rows, dot_rows, matrix, multiply, multiply_add, transposed,
)
from fastnn._kernels.common.stack cimport Layer, Stack, activate, backward, forward, layer_size
from fastnn._kernels.feedforward.examples cimport (
    Block, Examples, block_size, fetch_block, output_loss,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, add_scaled, load_upto, real, splat, store, store_upto, vec,
)
from fastnn._kernels.team cimport Worker, interrupted

cdef enum:
    RUN = 18  # rows: three tiles of the product


cdef struct Stochastic:
    Stack stack
    Examples examples
    real rate, decay
    double loss


cdef inline Py_ssize_t stochastic_scratch(const Stack* stack) noexcept nogil:
    return block_size(stack, RUN) + 2 * whole_lines(RUN * stack.layers[0].n_out)


cdef inline void _scale(real* x, real factor, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    if factor != 1:
        for i in range(n):
            x[i] *= factor


cdef inline void run_stochastic(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Stochastic* job = <Stochastic*>argument
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t i, j, first, n_in = stack.n_in, width = stack.layers[0].n_out
    cdef real* weights = <real*>stack.weights
    cdef real* biases = weights + n_in * width
    cdef real* nets = <real*>worker.scratch + block_size(stack, RUN)
    cdef real* moves = nets + whole_lines(RUN * width)
    cdef real[RUN + 1] kept  # the share of the weights that decay leaves after so many steps
    cdef real[RUN] overlaps
    cdef Block run, row
    kept[0] = 1
    for i in range(RUN):
        kept[i + 1] = kept[i] * (1 - 2 * job.rate * job.decay)

    first = 0
    while first < job.examples.n_rows and not interrupted(worker):
        row = run = fetch_block(
            stack, &job.examples, first, min(job.examples.n_rows - first, <Py_ssize_t>RUN),
            <real*>worker.scratch,
        )
        multiply(
            matrix(nets, run.rows, width), matrix(run.inputs, run.rows, n_in),
            matrix(weights, n_in, width), NULL,
        )
        row.rows = 1
        for i in range(run.rows):
            dot_rows(overlaps, matrix(run.inputs, i, n_in), run.inputs + i * n_in, 0)
            for j in range(i if job.decay else 0):
                overlaps[j] *= kept[i - 1 - j]
            add_scaled(row.units, biases, kept[i], nets + i * width, width)
            add_weighted_rows(row.units, overlaps, matrix(moves, i, width))
            row.targets = run.targets + i * stack.n_out
            row.weights = run.weights + i * stack.n_out if run.weights else NULL
            job.loss += _train_upper_layers(job, row, kept[1])
            add_scaled(biases, biases, 1, row.deltas, width)
            memcpy(moves + i * width, row.deltas, width * sizeof(real))
        for j in range(run.rows):
            _scale(moves + j * width, kept[run.rows - 1 - j], width)
        _scale(weights, kept[run.rows], n_in * width)
        multiply_add(
            matrix(weights, n_in, width), transposed(matrix(run.inputs, run.rows, n_in)),
            matrix(moves, run.rows, width),
        )
        first += RUN


cdef inline double _train_upper_layers(Stochastic* job, Block row, real kept) noexcept nogil:
    """One step from the first layer's net inputs on; leaves that layer's deltas, times -rate."""
    cdef Layer bottom = job.stack.layers[0]
    cdef Stack upper = job.stack
    upper.layers, upper.depth = upper.layers + 1, upper.depth - 1
    upper.weights += layer_size(bottom)
    cdef real* weights = <real*>upper.weights
    cdef real* units = row.units + bottom.n_out
    cdef Py_ssize_t t
    if upper.depth:
        activate(row.units, bottom.n_out, bottom.activation)
    forward(&upper, row.units, 1, units)
    cdef double loss = output_loss(&job.stack, &job.examples, row, -job.rate)
    backward(&job.stack, row.units, 1, row.deltas, NULL)
    cdef const real* inputs = row.units
    cdef const real* deltas = row.deltas + bottom.n_out
    for t in range(upper.depth):
        _update_layer(upper.layers[t], weights, kept, inputs, deltas)
        weights += layer_size(upper.layers[t])
        inputs += upper.layers[t].n_in
        deltas += upper.layers[t].n_out
    return loss


cdef inline void _update_layer(
    Layer layer, real* weights, real kept, const real* inputs, const real* moves
) noexcept nogil:
    """weights = kept weights + inputs moves'; biases += moves"""
    cdef real[33 * 16] outer
    cdef vec narrow = load_upto(moves, layer.n_out)
    cdef Py_ssize_t i, band, height, n = layer.n_out
    if n == 1:
        _blend(weights, kept, moves[0], inputs, layer.n_in)
    elif n < LANES:  # partial stores that overlap the next row's loads would stall them
        for band in range(0, layer.n_in, 32):
            height = min(layer.n_in - band, 32)
            for i in range(height):
                store(outer + i * n, splat(inputs[band + i]) * narrow)
            _blend(weights + band * n, kept, 1, outer, height * n)
    else:
        for i in range(layer.n_in):
            _blend(weights + i * n, kept, inputs[i], moves, n)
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
