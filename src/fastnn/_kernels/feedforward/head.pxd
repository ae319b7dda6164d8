"""A block's passes through a network with at most four outputs, as most have.

So few outputs would leave most lanes of the last layer's products idle. Here the vectors run along
that layer's inputs instead, by way of its transposed weights.
"""

from fastnn._kernels.common.products cimport Matrix, add_rows, matrix, sum_each
from fastnn._kernels.common.stack cimport (
    RELU, Stack, activate, add_weight_gradient, backward, forward, last_layer, slope_of, stack_of,
)
from fastnn._kernels.feedforward.examples cimport Block, Examples, output_loss
from fastnn._kernels.primitives.vectors cimport (
    LANES, less, load, load_first, load_upto, real, specialized_void, splat, store, store_upto,
    vec, where,
)

cdef extern from "lanes.h" nogil:
    vec load_once(const real* p)


cdef struct Head:
    Matrix units  # of the last hidden layer
    Py_ssize_t activation  # likewise
    const real* transposed
    const real* biases
    real* nets
    real* deltas
    real* deltas_below
    real* gradient


cdef inline bint has_narrow_head(const Stack* stack) noexcept nogil:
    return stack.depth > 1 and stack.n_out <= min(4, LANES // 2)


cdef inline double run_with_narrow_head(
    const Stack* stack, const Examples* examples, Block block, real scale, real* gradient
) noexcept nogil:
    """`block_loss`, `backward` and `add_weight_gradient` in one."""
    cdef Stack body = stack_of(stack.layers, stack.depth - 1, stack.weights)
    cdef Py_ssize_t rows = block.rows, n = stack.n_out, biases = stack.n_weights - n
    cdef Head head = Head(
        matrix(last_layer(&body, block.units, rows), rows, body.n_out),
        body.layers[body.depth - 1].activation,
        stack.transposes + body.n_weights, stack.weights + biases,
        last_layer(stack, block.units, rows), last_layer(stack, block.deltas, rows),
        last_layer(&body, block.deltas, rows), gradient + body.n_weights,
    )
    body.transposes = stack.transposes
    forward(&body, block.inputs, rows, block.units)
    activate(head.units.data, rows * body.n_out, head.activation)
    _pass(&head, n, True)
    cdef double loss = output_loss(stack, examples, block, scale)
    _pass(&head, n, False)
    add_rows(gradient + biases, matrix(head.deltas, rows, n))
    backward(&body, block.units, rows, block.deltas, NULL)
    add_weight_gradient(&body, block.inputs, block.units, block.deltas, rows, gradient)
    return loss


cdef inline void _pass(const Head* head, int n, bint upwards) noexcept nogil:
    if n == 1:
        _pass_of(head[0], 1, upwards)
    elif n == 2:
        _pass_of(head[0], 2, upwards)
    elif n == 3 and LANES > 4:
        _pass_of(head[0], 3, upwards)
    elif LANES > 4:
        _pass_of(head[0], 4, upwards)


cdef inline specialized_void _pass_of(Head head, int n, bint upwards) noexcept nogil:
    cdef real[16] biases
    cdef int i, height = min(LANES // n, 8)
    cdef Py_ssize_t at = 0, rows = head.units.rows, columns = head.units.columns
    if upwards:
        for i in range(LANES):
            biases[i] = head.biases[i % n]
        while at < rows:
            if rows < height:
                _nets(head, at, load(biases), 1, n)
                at += 1
            else:  # the last rows overlap those before
                _nets(head, min(at, rows - height), load(biases), height, n)
                at += height
    else:
        while at + 2 * LANES <= columns:
            _strip(head, at, LANES, 2, n)
            at += 2 * LANES
        if at + LANES < columns:
            _strip(head, at, columns - at - LANES, 2, n)
        elif at < columns:
            _strip(head, at, columns - at, 1, n)


cdef inline specialized_void _nets(
    Head head, Py_ssize_t row, vec biases, int height, int n
) noexcept nogil:
    """The net inputs of `height` rows, which fit in one vector."""
    cdef vec[8][4] sums
    cdef vec[16] flat
    cdef vec[4] weights
    cdef vec unit
    cdef Py_ssize_t k, columns = head.units.columns, whole = (columns - 1) // LANES
    cdef const real* units = head.units.data + row * columns
    cdef int i, j, last = columns - whole * LANES
    for i in range(height):
        unit = load_first(units + i * columns + whole * LANES, last)
        for j in range(n):
            sums[i][j] = unit * load_first(head.transposed + j * columns + whole * LANES, last)
    for k in range(whole):
        for j in range(n):
            weights[j] = load_once(head.transposed + j * columns + k * LANES)
        for i in range(height):
            unit = load_once(units + i * columns + k * LANES)
            for j in range(n):
                sums[i][j] += unit * weights[j]
    for i in range(LANES):
        flat[i] = sums[i // n][i % n] if i < height * n else splat(0)
    store_upto(head.nets + row * n, sum_each(flat) + biases, height * n)


cdef inline specialized_void _strip(
    Head head, Py_ssize_t first, int last, int width, int n
) noexcept nogil:
    """The deltas of `width` vectors of hidden units, and the gradient for their weights."""
    cdef vec[2][4] weights, sums
    cdef vec[4] deltas
    cdef vec unit, total
    cdef real[16] entries
    cdef Py_ssize_t row, at, columns = head.units.columns
    cdef int i, j, v, lanes
    for v in range(width):
        for j in range(n):
            at, lanes = j * columns + first + v * LANES, last if v == width - 1 else LANES
            weights[v][j], sums[v][j] = load_upto(head.transposed + at, lanes), splat(0)
    for row in range(head.units.rows):
        for j in range(n):
            deltas[j] = splat(head.deltas[row * n + j])
        for v in range(width):
            at, lanes = row * columns + first + v * LANES, last if v == width - 1 else LANES
            unit, total = load_upto(head.units.data + at, lanes), deltas[0] * weights[v][0]
            for j in range(n):
                sums[v][j] += deltas[j] * unit
                if j:
                    total += deltas[j] * weights[v][j]
            if head.activation == RELU:
                total = where(less(splat(0), unit), total, splat(0))
            else:
                total *= slope_of(unit, head.activation)
            store_upto(head.deltas_below + at, total, lanes)
    for v in range(width):
        for j in range(n):
            store(entries, sums[v][j])
            for i in range(LANES):
                if v < width - 1 or i < last:
                    head.gradient[(first + v * LANES + i) * n + j] += entries[i]
